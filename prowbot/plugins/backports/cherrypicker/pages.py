"""The list of picks, those of one pull request, and an admin's retry and cancel."""

from collections.abc import Sequence
from functools import partial

from aiohttp import web

from prowbot.api import Access, ActionResult, Alert, Emit, Item, ItemRef, Nav, PageRequest, Pages, View
from prowbot.dashboard.request import ITEM
from prowbot.db.records import load_records
from prowbot.model.markdown import count
from prowbot.plugins.backports.cherrypicker.picks import Pick, RequestSource, Stage
from prowbot.plugins.backports.cherrypicker.search import MAX_COUNTED, ListedPick, count_in, search, summarise
from prowbot.plugins.backports.cherrypicker.steering import AdminAction, PickActionRequested
from prowbot.plugins.backports.cherrypicker.texts import commands_for

pages = Pages(__package__)

_view = partial(View, commands_for=commands_for, actions=list(AdminAction))


@pages.page("/picks", Access.ANYONE, Nav("Cherry-picks", "pick", "Work", 40))
async def picks(request: PageRequest) -> View:
    return _view(
        "picks.html",
        found=await search(request),
        summary=await summarise(request),
        states=[(stage, stage.capitalize()) for stage in Stage],
        is_on=any("cherrypicker" in request.config.plugins_for(scope) for scope in request.config.scopes),
    )


@pages.page("/api/v1/picks", Access.ANYONE)
async def picks_as_json(request: PageRequest) -> dict[str, object]:
    return (await search(request)).as_json(_as_json)


@pages.action(f"/picks/{ITEM}/{{order:retry|cancel}}")
async def retry_or_cancel(request: PageRequest) -> ActionResult:
    ref, branch, order = request.ref, request.text("branch"), AdminAction(request.http.match_info["order"])
    pick = next((pick for pick in await _picks_of(request, ref) if pick.branch == branch), None)
    if not pick:
        raise web.HTTPNotFound(text=f"{ref} has no pick onto “{branch}”.")
    if "cherrypicker" not in request.config.plugins_for(ref.repo):
        raise web.HTTPConflict(text=f"Nothing was done, because the cherrypicker plugin is off in {ref.repo}.")
    if not order.applies_to(pick):
        now = f"{pick.stage} as #{pick.pull}" if pick.pull else pick.stage
        raise web.HTTPConflict(text=f"The pick onto {branch} has moved on: it is {now}. There is nothing to {order}.")

    viewer = request.viewer
    event = PickActionRequested(
        order=order, branch=branch, by=viewer.name, login=viewer.login, account_id=viewer.account_id, at=request.now
    )
    message = f"The {order} of the pick of {ref} onto {branch} is queued."
    return ActionResult(f"{order} the pick onto {branch}", message, ref, tasks=[Emit(ref, event).queued()])


@pages.panel(order=50)
async def panel(request: PageRequest, item: Item) -> View | None:
    found = await _picks_of(request, item.ref)
    return _view("panel.html", picks=found) if found else None


@pages.alert_source
async def stuck_picks(request: PageRequest) -> Sequence[Alert]:
    alerts = []
    for stage, outcome in ((Stage.FAILED, "failed"), (Stage.CONFLICT, "met a conflict")):
        if number := await count_in(request, stage):
            text = f"{'At least ' if number == MAX_COUNTED else ''}{count(number, 'cherry-pick')} {outcome}."
            alerts.append(Alert(text, f"/picks?state={stage}", "bad" if stage is Stage.FAILED else "warn"))
    return alerts


async def _picks_of(request: PageRequest, ref: ItemRef) -> list[Pick]:
    return [pick for pick in await request.query(partial(load_records, model=Pick, ref=ref)) if pick.requester]


def _as_json(found: ListedPick) -> dict[str, object]:
    pick = found.pick
    return {
        "repo": pick.repo,
        "number": pick.number,
        "title": found.title,
        "branch": pick.branch,
        "chain": pick.chain,
        "state": pick.stage,
        "requester": None if pick.way is RequestSource.BY_HAND else pick.requester,
        "decided_at": pick.decided_at,
        "pull": pick.pull,
        "issue": pick.issue,
        "conflicts": pick.conflicts,
        "detail": pick.detail,
    }
