"""Takes and withdraws requests for a pick, whether they come by command, by label or down a chain."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from prowbot.api import Context, Effect, Refuse, Reply, Save, State, fact, facts
from prowbot.model.events import EventOrder
from prowbot.model.markdown import code
from prowbot.model.spelling import nearest
from prowbot.plugins.backports.cherrypicker.options import OPTIONS
from prowbot.plugins.backports.cherrypicker.picks import MADE, PENDING, Pick, RequestSource, Stage

MAX_CHAIN = 10


async def may_request(ctx: Context, login: str) -> bool:
    return ctx.options(OPTIONS).allow_all or await facts.is_member(ctx, login)


async def find_pick(ctx: Context, branch: str) -> Pick | None:
    return next((pick for pick in await ctx.records(Pick) if pick.branch == branch), None)


async def _request_pick(ctx: Context, branches: Sequence[str], requester: str, way: RequestSource) -> list[Effect]:
    """For a pick onto the first branch, and from there onto each of the others in turn."""
    if objection := await _why_refused(ctx, branches):
        return [Refuse(objection)]

    branch, *chain = branches
    stamp, old = ctx.origin.stamp, await find_pick(ctx, branch)
    if old and stamp.precedes(old.stamp):
        return []
    if old and old.stage in MADE:
        return [Save(_with_stamp(old, stamp)), Reply(_describe_made(old, chain))]
    id = ctx.accounts.id_of(requester)
    if old and old.stage in PENDING:
        return [Save(replace(_with_stamp(old, stamp), requester=requester, requester_id=id, chain=chain, way=way))]
    return [Save(new_pick(branches, requester, way, stamp, serial=old.serial + 1 if old else 0, requester_id=id))]


def _describe_made(pick: Pick, chain: list[str]) -> str:
    has = "is open as" if pick.stage is Stage.OPENED else "was merged as"
    text = f"the pick onto {code(pick.branch)} {has} #{pick.pull}."
    if chain and chain != pick.chain:
        text += f" To carry it further, comment {code(' '.join(['/cherry-pick', *chain]), limit=2200)} there."
    if pick.stage is Stage.OPENED and pick.way is RequestSource.BY_HAND:
        text += f" To have me make another, comment {code(f'/cherry-pick cancel {pick.branch}')} and ask again."
    return text


async def _cancel_pick(ctx: Context, branch: str) -> list[Effect]:
    stamp, old = ctx.origin.stamp, await find_pick(ctx, branch)
    if old and stamp.precedes(old.stamp):
        return []
    if not is_usable(branch):
        return [Refuse(f"there is no pick onto {code(branch)} to cancel.")]
    if old and old.stage is Stage.MERGED:
        return [Refuse(f"the pick onto {code(branch)} was merged as #{old.pull}, so it is too late to cancel it.")]
    if old and old.stage is Stage.OPENED and old.way is not RequestSource.BY_HAND:
        return [Refuse(f"the pick onto {code(branch)} is open as #{old.pull}. Close that to cancel it.")]
    if old and old.requester:
        return [Save(cancelled(_with_stamp(old, stamp), f"by {code(ctx.actor)}"))]

    # The request may be on its way still, so the cancel is kept, unseen.
    unseen = replace(new_pick([branch], None, RequestSource.COMMAND, stamp), stage=Stage.CANCELLED)
    return [Save(unseen), Refuse(_describe_nothing_to_cancel(branch, await ctx.records(Pick)))]


def cancelled(pick: Pick, why: str) -> Pick:
    return replace(pick, stage=Stage.CANCELLED, serial=pick.serial + 1, pull=None, conflicts=[], detail=why)


def _describe_nothing_to_cancel(branch: str, picks: Sequence[Pick]) -> str:
    for pick in picks:
        if branch in pick.chain and pick.stage is not Stage.CANCELLED:
            how = f"Cancel it on #{pick.pull}" if pick.pull else "Ask again without it"
            return f"{code(branch)} is a later step of {pick.command}, so nothing is cancelled. {how}."
    others = nearest(branch, (pick.branch for pick in picks if pick.stage in PENDING))
    advice = f" Did you mean {code(f'/cherry-pick cancel {others[0]}')}?" if others else ""
    return f"there is no pick onto {code(branch)} to cancel.{advice}"


def new_pick(
    branches: Sequence[str],
    requester: str | None,
    way: RequestSource,
    stamp: EventOrder,
    serial: int = 0,
    requester_id: int | None = None,
) -> Pick:
    branch, *chain = branches
    pick = Pick(branch=branch, chain=chain, stage=Stage.WAITING, way=way, requester=requester, decided_at=stamp.at)
    return replace(_with_stamp(pick, stamp), serial=serial, requester_id=requester_id)


def _with_stamp(pick: Pick, stamp: EventOrder) -> Pick:
    return replace(pick, decided_at=stamp.at, text_kind=stamp.kind, text_id=stamp.id)


async def _why_refused(ctx: Context, branches: Sequence[str]) -> str | None:
    if not branches:
        return "that names no branch, so nothing is queued. Write `/cherry-pick BRANCH`."
    if branches[0].lower() == "cancel":
        return "nothing is cancelled, because that takes exactly one branch. Write `/cherry-pick cancel BRANCH`."
    if ctx.item.state is State.CLOSED:
        return "this pull request was closed without being merged, so there is nothing to pick."
    if len(branches) > MAX_CHAIN:
        return f"a chain has at most {MAX_CHAIN} branches, so nothing is queued."
    if ctx.pull.base_ref in branches:
        return f"{code(ctx.pull.base_ref)} is this pull request's own base, so nothing is queued. Name another branch."
    if len(set(branches)) < len(branches):
        return "that chain names a branch twice, so nothing is queued."

    exist = await asyncio.gather(*(_exists(ctx, branch) for branch in branches))
    missing = [branch for branch, exists in zip(branches, exist, strict=True) if not exists]
    if not missing:
        return None
    known = [name for name in await _branch_names(ctx) if name != ctx.pull.base_ref and is_usable(name)]
    closest = {branch: nearest(branch, known) for branch in missing}
    if all(closest.values()):
        corrected = " ".join(closest[branch][0] if branch in closest else branch for branch in branches)
        advice = f" For the closest one, comment {code(f'/cherry-pick {corrected}')}."
    else:
        advice = " Every word on that line is taken for a branch." if len(branches) > 1 else ""
    return f"there is no branch {code(missing[0])}, so nothing is queued.{advice}"


def is_usable(branch: str) -> bool:
    """In the commands that we give people to paste, a leading dash would make it an option."""
    return not branch.startswith("-") and len(branch.encode()) <= 200


@fact
async def _exists(ctx: Context, branch: str) -> bool:
    return is_usable(branch) and await ctx.github.contents.tip(branch) is not None


@fact
async def _branch_names(ctx: Context) -> tuple[str, ...]:
    return await ctx.github.contents.branches()
