"""Backports a merged pull request to other branches, and keeps one comment that shows how each pick fares."""

from dataclasses import replace

from prowbot.api import (
    PULL_REQUESTS,
    AdoptionHistory,
    Context,
    Effects,
    LabelAdded,
    Plugin,
    Refuse,
    Retargeted,
    Save,
    SetAssignee,
    SetComment,
    SetLabel,
    StartTask,
    State,
    TaskFailed,
    facts,
    permission,
    render,
)
from prowbot.model.accounts import is_qualified
from prowbot.model.events import EventOrder
from prowbot.model.markdown import code
from prowbot.plugins.backports.cherrypicker import labels, progress, requests, steering
from prowbot.plugins.backports.cherrypicker.adoption import _find_past_requests
from prowbot.plugins.backports.cherrypicker.backports import _report_to_sources
from prowbot.plugins.backports.cherrypicker.options import OPTIONS
from prowbot.plugins.backports.cherrypicker.picks import PENDING, Pick, RequestSource, Stage
from prowbot.plugins.backports.cherrypicker.requests import find_pick, may_request, new_pick
from prowbot.plugins.backports.cherrypicker.sweep import SWEEP_PERIOD, find_missed_closes
from prowbot.plugins.backports.cherrypicker.tasks import (
    BackportChanged,
    BackportOpened,
    CloseMissed,
    FindMissedCloses,
    MakePick,
    PickProgressed,
    TryPick,
)
from prowbot.plugins.backports.cherrypicker.texts import CONFLICT_LABEL, commands_for
from prowbot.plugins.backports.cherrypicker.workers import make_pick, try_pick

plugin = Plugin("cherrypicker", __doc__, options=[OPTIONS], replaces=("cherrypicker", "cherrypick"))
plugin.add_workers(try_pick, make_pick, find_missed_closes)
plugin.repeat(FindMissedCloses(), lambda _: SWEEP_PERIOD)
plugin.listen(steering.PickActionRequested, on=PULL_REQUESTS)(steering.on_admin_action)


@permission("members of the organisation")
async def requesters(ctx: Context) -> bool:
    return await may_request(ctx, ctx.actor)


@plugin.command("/cherry-pick BRANCHES...", aliases=("/cherrypick",), on=PULL_REQUESTS, allow=requesters)
async def cherry_pick(ctx: Context, branches: list[str]) -> Effects:
    """Pick this onto a branch once it is merged. Further branches form a chain: each gets the pick before it."""
    for effect in await requests._request_pick(ctx, branches, ctx.actor, RequestSource.COMMAND):
        yield effect


@plugin.command(
    "/cherry-pick cancel BRANCH", aliases=("/cherrypick cancel",), on=PULL_REQUESTS, allow=requesters, restricts=True
)
async def cancel(ctx: Context, branch: str) -> Effects:
    """Withdraw that request."""
    for effect in await requests._cancel_pick(ctx, branch):
        yield effect


@plugin.listen(LabelAdded, on=PULL_REQUESTS, when=lambda ctx, event: bool(labels._branch_of_label(ctx, event.label)))
async def on_label(ctx: Context, event: LabelAdded) -> Effects:
    branch = labels._branch_of_label(ctx, event.label)
    if (pick := await find_pick(ctx, branch)) and pick.stage in PENDING:
        return  # the request stays whose it was, with its chain

    requester = await labels._label_requester(ctx, event.label, ctx.actor)
    if not await may_request(ctx, requester):
        yield Refuse(f"{code(event.label)} starts no pick, because that is only for {requesters.description}.")
        return
    for effect in await requests._request_pick(ctx, [branch], requester, RequestSource.LABEL):
        yield effect


@plugin.listen(Retargeted, on=PULL_REQUESTS)
async def retry_trials(ctx: Context, event: Retargeted) -> Effects:
    for pick in await ctx.records(Pick):
        yield Save(replace(pick, tried_head=None))


@plugin.listen(PickProgressed)
async def on_progress(ctx: Context, event: PickProgressed) -> Effects:
    for effect in await progress._record_progress(ctx, event):
        yield effect


@plugin.listen(TaskFailed, when=lambda _, event: isinstance(event.task, MakePick))
async def on_task_failed(ctx: Context, event: TaskFailed) -> Effects:
    assert isinstance(event.task, MakePick)
    stage = Stage.FAILED if event.given_up else Stage.QUEUED
    event = PickProgressed(branch=event.task.branch, serial=event.task.serial, stage=stage, detail=code(event.cause))
    for effect in await progress._record_progress(ctx, event):
        yield effect


@plugin.listen(BackportChanged, on=PULL_REQUESTS)
async def on_backport_changed(ctx: Context, event: BackportChanged) -> Effects:
    for effect in await progress.hear_backport(ctx, event):
        yield effect


@plugin.listen(BackportOpened, on=PULL_REQUESTS)
async def on_backport_opened(ctx: Context, event: BackportOpened) -> Effects:
    if event.chain and not await find_pick(ctx, event.chain[0]):
        opening = EventOrder(ctx.item.created_at)
        yield Save(
            new_pick(event.chain, event.requester, RequestSource.CHAIN, opening, requester_id=event.requester_id)
        )
    if not ctx.is_ours(ctx.item.author) or ctx.item.state is not State.OPEN:
        return

    for label in event.labels:
        yield SetLabel(label, because="it is a cherry-pick")
    if ctx.pull.draft:
        yield SetLabel(CONFLICT_LABEL, because="it has conflict markers")
    if event.requester and not is_qualified(event.requester) and ctx.options(OPTIONS).use_prow_assignments:
        yield SetAssignee(event.requester, because="they asked for this cherry-pick")


@plugin.listen(CloseMissed, on=PULL_REQUESTS, needs=[facts.fresh_pull])
async def on_missed_close(ctx: Context, event: CloseMissed) -> Effects:
    """The fresh read is all that the rules need."""
    return
    yield


@plugin.rule(on=PULL_REQUESTS)
async def follow_renames(ctx: Context) -> Effects:
    for pick in await ctx.records(Pick):
        if pick.requester and (login := ctx.accounts.login_of(pick.requester, pick.requester_id)) != pick.requester:
            yield Save(replace(pick, requester=login))


@plugin.rule(on=PULL_REQUESTS)
async def advance(ctx: Context) -> Effects:
    ref, state = ctx.item.ref, ctx.item.state
    for pick in await ctx.records(Pick):
        serial = pick.serial + 1
        if pick.stage in PENDING and labels.was_label_removed(ctx, pick):
            yield Save(requests.cancelled(pick, "its label was removed"))
        elif pick.stage is not Stage.WAITING:
            continue
        elif state is State.MERGED and pick.branch == ctx.pull.base_ref:
            yield Save(requests.cancelled(pick, "this was merged into that very branch"))
        elif state is State.MERGED:
            yield Save(replace(pick, stage=Stage.QUEUED, serial=serial, conflicts=[]))
            yield StartTask(MakePick(ref=ref, branch=pick.branch, serial=serial))
        elif state is State.OPEN and pick.tried_head != ctx.pull.head_sha and not pick.is_adopted:
            yield Save(replace(pick, serial=serial, tried_head=ctx.pull.head_sha))
            yield StartTask(
                TryPick(ref=ref, branch=pick.branch, serial=serial, base_ref=ctx.pull.base_ref), background=True
            )
    for effect in await _report_to_sources(ctx):
        yield effect


@plugin.rule(on=PULL_REQUESTS)
async def update_comment(ctx: Context) -> Effects:
    picks = sorted((pick for pick in await ctx.records(Pick) if pick.requester), key=lambda pick: pick.branch)
    if any(not pick.is_adopted or pick.stage is not Stage.WAITING for pick in picks):
        yield SetComment("picks", render(__name__, "comment.md", picks=picks, item=ctx.item, commands_for=commands_for))


@plugin.adopt(on=PULL_REQUESTS)
async def adopt(ctx: Context, past: AdoptionHistory) -> Effects:
    """Requests on a pull request that had merged already were Prow's to carry out."""
    if past.item.state is not State.MERGED:
        for pick in await _find_past_requests(ctx, past, plugin):
            yield Save(replace(pick, requester_id=ctx.accounts.id_of(pick.requester)))
