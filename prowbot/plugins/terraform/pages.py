"""The list of locks with those who wait for them, an admin's release, and a pull request's projects."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

from aiohttp import web
from sqlalchemy import Connection, Row, select

from prowbot.api import Access, ActionResult, Alert, Emit, Item, Nav, PageRequest, Pages, View
from prowbot.dashboard.request import ITEM
from prowbot.db.records import load_records
from prowbot.plugins.terraform.locks import FIRST_COME, IS_CLAIMED, LockReleased
from prowbot.plugins.terraform.options import NAME, is_on_somewhere
from prowbot.plugins.terraform.records import Lock, Stage, Stand, Survey

pages = Pages(__package__)

TONES = {Stage.PLANNED: "warn", Stage.CLEAN: "good", Stage.APPLIED: "good"}
TONES |= {Stage.PLANNING: "info", Stage.APPLYING: "info"} | {stage: "bad" for stage in Stage if stage.is_failure}


@pages.page("/terraform", Access.ANYONE, Nav("Terraform", "layers", "Work", 65, when=is_on_somewhere))
async def locks(request: PageRequest) -> View:
    query = select(Lock, Stand.stage, Stand.run, Stand.has_log).join(Stand, Stand.claim == Lock.claim)
    query = query.where(request.visible(Lock.repo)).order_by(Lock.repo, Lock.dir, Lock.workspace)
    if repo := request.repo_filter():
        query = query.where(Lock.repo == repo)
    found = await request.listing(query, lambda row: row)
    waiters = await request.query(partial(_waiters, locks=found.rows))
    return View("locks.html", found=found, waiters=waiters, tones=TONES, is_on=is_on_somewhere(request.config))


@pages.action(f"/terraform/{ITEM}/release")
async def release(request: PageRequest) -> ActionResult:
    ref, claim = request.ref, request.text("claim")
    stands = await request.query(partial(load_records, model=Stand, ref=ref))
    stand = next((stand for stand in stands if claim and stand.claim == claim), None)
    if not stand:
        raise web.HTTPConflict(text=f"{ref} no longer has that lock.")
    if stand.stage is Stage.APPLYING:
        raise web.HTTPConflict(text="The lock stays, because its apply is still running.")
    if NAME not in request.config.plugins_for(ref.repo):
        raise web.HTTPConflict(text=f"The terraform plugin is off in {ref.repo}, so its locks go within 30 minutes.")
    what, news = f"the lock on {stand.dir} ({stand.workspace})", Emit(ref, LockReleased(claim, request.viewer.name))
    return ActionResult(f"release {what}", f"The release of {what} is queued.", ref, tasks=[news.queued()])


@pages.panel(order=55)
async def panel(request: PageRequest, item: Item) -> View | None:
    stands = await request.query(partial(load_records, model=Stand, ref=item.ref))
    stands = [stand for stand in stands if stand.stage is not Stage.GONE]
    surveys = await request.query(partial(load_records, model=Survey, ref=item.ref))
    obstacle = "".join(survey.obstacle for survey in surveys)
    return View("projects.html", stands=stands, obstacle=obstacle, tones=TONES) if stands or obstacle else None


@pages.alert_source
async def unknown_outcomes(request: PageRequest) -> Sequence[Alert]:
    query = select(Stand.repo.concat(""), Stand.number)  # or DISTINCT reads all rows, and not the few claims
    query = query.where(IS_CLAIMED, Stand.stage == Stage.UNKNOWN, request.visible(Stand.repo))
    return [
        Alert(f"The outcome of a Terraform apply in {repo}#{number} is unknown.", f"/pulls/{repo}/{number}", "bad")
        for repo, number in await request.query(lambda connection: connection.execute(query.distinct().limit(5)).all())
    ]


def _waiters(connection: Connection, locks: Sequence[Row[*tuple[Any, ...]]]) -> dict[tuple[str, str, str], list[int]]:
    query = select(Stand.repo, Stand.dir, Stand.workspace, Stand.number).order_by(*FIRST_COME)
    query = query.where(IS_CLAIMED, Stand.claim.not_in([lock.claim for lock in locks]))
    waiters = defaultdict(list)
    for row in connection.execute(query.where(Stand.repo.concat("").in_({lock.repo for lock in locks}))):
        waiters[row.repo, row.dir, row.workspace].append(row.number)
    return dict(waiters)
