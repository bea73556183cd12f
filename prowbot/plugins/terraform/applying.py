"""Who may apply and when. All is checked at the command, and again in the event that records `applying`."""

import posixpath
import uuid
from dataclasses import replace
from datetime import timedelta

from prowbot.engine import facts
from prowbot.engine.access import OPEN_PULL_REQUESTS, PULL_REQUESTS, Permission, anyone
from prowbot.engine.catching_up import CATCH_UP_NEEDS, find_gap
from prowbot.engine.context import Context
from prowbot.engine.errands import Later, Start, Tell
from prowbot.engine.plan import Explain, IfSettled, Save
from prowbot.engine.plugin import Effects
from prowbot.model.effects import Effect, Refuse, Reply
from prowbot.model.items import State
from prowbot.model.markdown import code_listing
from prowbot.model.stored import to_json
from prowbot.plugins.approve.judging import verdict_of
from prowbot.plugins.hold import HOLD
from prowbot.plugins.review.approvals import APPROVAL_NEEDS, confirm
from prowbot.plugins.review.ledger import Kind, standing
from prowbot.plugins.review.owners import base_owners
from prowbot.plugins.terraform.arguments import BadArguments, read_wish
from prowbot.plugins.terraform.base_check import BaseChecked, CheckBase
from prowbot.plugins.terraform.branches import objection_to_base
from prowbot.plugins.terraform.comment import about_apply
from prowbot.plugins.terraform.declaration import plugin
from prowbot.plugins.terraform.digest import Digest
from prowbot.plugins.terraform.errands import RunApply, TerraformEnded, checkout_of
from prowbot.plugins.terraform.planning import start_over
from prowbot.plugins.terraform.records import Stage, Stand, stands_of

MAX_TRIES = 10
PAUSE = timedelta(seconds=1)
FRESH_FOR = timedelta(seconds=30)
APPROVERS = Permission(("approvers of the project's directory",), anyone.check)  # checked for each project

_NOT_READY = {
    Stage.WAITING: "it is waiting for its lock",
    Stage.PLANNING: "its plan is still running",
    Stage.CLEAN: "its plan has no changes",
    Stage.APPLYING: "it is being applied already",
    Stage.APPLIED: "its plan has been applied already",
}


@plugin.command(
    "/terraform apply [FLAGS...]",
    aliases=("/atlantis apply",),
    on=OPEN_PULL_REQUESTS,
    allow=APPROVERS,
    needs=APPROVAL_NEEDS,
)
async def apply(ctx: Context, flags: str) -> Effects:
    """Apply the saved plans, or that of `-d`, `-w` or `-p`. The pull request must be approved and not held."""
    try:
        stands = await _chosen(ctx, flags)
    except BadArguments as fault:
        yield Refuse(f"nothing was applied, because {fault}.")
        return

    refusals = []
    for stand in stands:
        if why := await _objection_to_project(ctx, stand, ctx.actor) or _unseen(ctx, stand):
            refusals.append(f"{stand.title} was not applied, because {why}.")
    if not refusals and (why := await _objection_to_pull(ctx)):
        refusals.append(f"nothing was applied, because {why}.")
    elif refusals and len(refusals) < len(stands):
        refusals.append("the other projects were not applied either. `-d DIR` applies one alone.")
    for refusal in refusals:
        yield Refuse(refusal)
    for stand in () if refusals else stands:
        yield Start(await _base_check(ctx, stand))


async def _chosen(ctx: Context, flags: str) -> list[Stand]:
    if why := await objection_to_base(ctx):
        raise BadArguments(why)
    wish = read_wish(flags)
    if wish.flags:
        raise BadArguments("an apply runs the saved plan and nothing else. Give those flags to `/terraform plan`")
    if ctx.moved_since:
        raise BadArguments(f"the head has moved to {ctx.pull.head_sha[:12]}. Read its plan, then comment again")
    stands = [stand for stand in await stands_of(ctx) if wish.includes(stand.dir, stand.workspace, stand.name)]
    if not stands:
        raise BadArguments("there is no such plan. Comment `/terraform plan` first")
    return [stand for stand in stands if stand.stage is Stage.PLANNED] or stands


def _unseen(ctx: Context, stand: Stand) -> str:
    is_newer = stand.planned_at and stand.planned_at.replace(microsecond=0) > ctx.origin.stamp.at
    return "its plan is newer than your comment. Read it, then comment again" if is_newer else ""


async def _objection_to_project(ctx: Context, stand: Stand, login: str) -> str:
    await confirm(ctx, login)
    path = posixpath.normpath(f"{stand.dir}/main.tf")
    approvers = (await base_owners(ctx, await facts.fresh_base_tip(ctx), paths=[path])).approvers(path).everyone
    if login not in approvers:
        who = f"Ask {code_listing(sorted(approvers), 'or')}" if approvers else "OWNERS on the base branch names none"
        return f"that takes an approver of its directory. {who}"
    if stand.stage is not Stage.PLANNED or stand.revision != ctx.revision:
        return _NOT_READY.get(stand.stage, "it has no plan for this commit. Comment `/terraform plan`")
    return ""


async def _objection_to_pull(ctx: Context) -> str:
    if ctx.item.state is not State.OPEN:
        return f"this pull request is {ctx.item.state}"
    if ctx.is_shadowed:
        return "this repository is in shadow mode"
    if not ctx.is_enabled("approve"):
        return "it takes an approved pull request, and the `approve` plugin is off here"
    if not (await verdict_of(ctx)).approved:
        return "this pull request is not approved. An approver can comment `/approve`"
    if ctx.item.has_label(HOLD) or (ctx.is_enabled("hold") and await standing(ctx, Kind.HOLD)):
        return "this pull request is on hold. Once that is settled, comment `/hold cancel`"
    return ""


async def _base_check(ctx: Context, stand: Stand) -> CheckBase:
    return CheckBase(
        ref=ctx.item.ref,
        dir=stand.dir,
        workspace=stand.workspace,
        plan=stand.plan,
        head_sha=stand.head_sha,
        base_ref=ctx.pull.base_ref,
        base_sha=stand.base_sha,
        tip=await facts.fresh_base_tip(ctx) or "",
        asked_by=ctx.actor,
        url=ctx.origin.url or ctx.item.url,
    )


@plugin.listen(BaseChecked, on=PULL_REQUESTS, needs=(*CATCH_UP_NEEDS, facts.fresh_base_tip))
async def on_base_checked(ctx: Context, checked: BaseChecked) -> Effects:
    request = checked.request
    stand = next(stand for stand in await ctx.records(Stand) if stand.key == (request.dir, request.workspace))
    if why := checked.objection or await _last_objection(ctx, stand, request):
        yield Reply(f"{stand.title} was not applied, because {why}.", to=request.asked_by)
        return
    for effect in await _through_the_gate(ctx, stand, request):
        yield effect


async def _last_objection(ctx: Context, stand: Stand, request: CheckBase) -> str:
    if stand.plan != request.plan:
        return "the plan that you saw has been discarded since"
    if request.tries >= MAX_TRIES:
        return "events about this pull request are still being handled, or have failed. Comment again later"
    return (
        await objection_to_base(ctx)
        or await _objection_to_project(ctx, stand, request.asked_by)
        or await _objection_to_pull(ctx)
    )


async def _through_the_gate(ctx: Context, stand: Stand, request: CheckBase) -> list[Effect]:
    request = replace(request, tries=request.tries + 1)
    if (tip := await facts.fresh_base_tip(ctx) or "") != request.tip:
        return [Start(replace(request, tip=tip))]
    again, gap = Tell(ctx.item.ref, BaseChecked(request)), await find_gap(ctx)
    if gap.replays:
        return [*gap.replays, again]
    if gap.is_uncertain or ctx.scene.stalls.keys() & {"approve", "hold", "lgtm"}:
        return [Later(f"apply {stand.plan}", ctx.now + PAUSE, again)]

    errand = RunApply(
        ref=ctx.item.ref,
        run=str(uuid.uuid4()),
        dir=stand.dir,
        workspace=stand.workspace,
        checkout=checkout_of(ctx, stand),
        asked_by=request.asked_by,
        asked_at=ctx.now,
        url=request.url,
        plan=stand.plan,
    )
    because = f"{stand.title}, for {request.asked_by}: {stand.digest.totals}"
    applying = IfSettled(
        before=ctx.now + FRESH_FOR,
        record=replace(stand, stage=Stage.APPLYING, run=errand.run, has_log=False, applied_by=request.asked_by),
        start=Start(errand),
        because=Explain("terraform apply", because),
        otherwise=again,
    )
    return [applying]


@plugin.listen(TerraformEnded, on=PULL_REQUESTS)
async def on_apply_end(ctx: Context, ended: TerraformEnded) -> Effects:
    for stand in await stands_of(ctx):
        if stand.run == ended.run and stand.stage is Stage.APPLYING:
            stand = replace(stand, stage=ended.stage, reason=ended.reason, output=to_json(ended.digest, Digest))
            yield Save(stand)
            yield Explain(f"terraform {stand.stage}", stand.title)
            yield Reply(about_apply(stand, ctx.public_url), to=stand.applied_by)


@plugin.listen(TerraformEnded, on=OPEN_PULL_REQUESTS)
async def plan_what_was_pushed_meanwhile(ctx: Context, ended: TerraformEnded) -> Effects:
    if any(stand.run == ended.run and stand.revision != ctx.revision for stand in await stands_of(ctx)):
        for effect in await start_over(ctx, autoplan=True):
            yield effect
