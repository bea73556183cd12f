"""Moves a pick's row on when its worker or a backport has news, and does what follows from the move."""

from dataclasses import replace

from prowbot.api import Context, Effect, Emit, ItemRef, Reply, Save, State
from prowbot.model.events import EventOrder
from prowbot.model.markdown import code, code_listing
from prowbot.plugins.backports.cherrypicker.options import OPTIONS
from prowbot.plugins.backports.cherrypicker.picks import MADE, PENDING, Pick, RequestSource, Stage
from prowbot.plugins.backports.cherrypicker.requests import find_pick, new_pick
from prowbot.plugins.backports.cherrypicker.tasks import BackportChanged, BackportOpened, PickProgressed


async def _record_progress(ctx: Context, event: PickProgressed) -> list[Effect]:
    old = await find_pick(ctx, event.branch)
    if not old:
        return []
    new = replace(old, conflicts=list(event.conflicts), arguments=list(event.arguments), issue=event.issue)
    if event.pull and event.pull == old.pull:  # its own webhook came first, and knows its state better
        return [Save(new)]

    # A pull request that exists is recorded even if its request was cancelled a moment too late.
    if old.stage in MADE or not (event.pull or (old.serial == event.serial and old.stage in PENDING)):
        return []
    detail = old.detail if event.stage is Stage.RUNNING else event.detail
    return await _save_and_notify(ctx, old, replace(new, stage=event.stage, pull=event.pull, detail=detail))


async def hear_backport(ctx: Context, event: BackportChanged) -> list[Effect]:
    old = await find_pick(ctx, event.branch)
    new = (
        _update_from_own_backport(ctx, old, event)
        if old and old.pull == event.pull
        else _update_from_other_backport(ctx, old, event)
    )
    return await _save_and_notify(ctx, old, new) if new else []


def _update_from_own_backport(ctx: Context, pick: Pick, backport: BackportChanged) -> Pick | None:
    if pick.stage is Stage.MERGED:
        return None
    if backport.state is not State.CLOSED:
        return _with_backport(ctx, pick, backport)
    if (
        ctx.item.state is not State.MERGED and pick.way is not RequestSource.BY_HAND
    ):  # the request that it stood in for remains
        return replace(pick, stage=Stage.WAITING, pull=None, tried_head=None, detail="")
    return replace(pick, stage=Stage.CANCELLED, conflicts=[], detail=f"#{backport.pull} was closed or repurposed")


def _update_from_other_backport(ctx: Context, pick: Pick | None, backport: BackportChanged) -> Pick | None:
    if backport.state is State.CLOSED or backport.branch == ctx.pull.base_ref:
        return None
    if pick and pick.stage in MADE and (pick.stage is Stage.MERGED or backport.state is State.OPEN):
        return None
    if not backport.trusted and (backport.state is State.MERGED or (pick and pick.stage in PENDING)):
        return None  # anyone can write the marker, so a stranger's pull request does not stop a member's pick

    if pick and pick.requester and ctx.is_ours(backport.author):
        return _with_backport(ctx, pick, backport)
    serial = pick.serial + 1 if pick else 0
    if not pick or pick.stage is Stage.CANCELLED or pick.way is RequestSource.BY_HAND:
        pick = new_pick(
            [backport.branch],
            backport.author,
            RequestSource.BY_HAND,
            pick.stamp if pick else EventOrder(ctx.item.created_at),
        )
    return _with_backport(ctx, replace(pick, serial=serial, conflicts=[]), backport)


def _with_backport(ctx: Context, pick: Pick, backport: BackportChanged) -> Pick:
    stage = Stage.MERGED if backport.state is State.MERGED else Stage.OPENED
    detail = "" if ctx.is_ours(backport.author) else f"made by {code(backport.author)}"
    return replace(pick, stage=stage, pull=backport.pull, detail=detail)


async def _save_and_notify(ctx: Context, old: Pick | None, new: Pick) -> list[Effect]:
    """What follows hangs on the row and not on the worker, whose last word a crash can swallow."""
    effects: list[Effect] = [Save(new)]
    if new.pull and old and old.pull != new.pull and new.way is not RequestSource.BY_HAND:
        kinds = sorted(label for label in ctx.item.labels if label.lower().startswith("kind/"))
        labels = (*kinds, *ctx.options(OPTIONS).labels)
        event = BackportOpened(
            requester=new.requester, requester_id=new.requester_id, labels=labels, chain=tuple(new.chain)
        )
        effects.append(Emit(ItemRef(ctx.repo, new.pull), event))
    elif new.stage is Stage.EMPTY and new.chain and not await find_pick(ctx, new.chain[0]):
        effects.append(
            Save(new_pick(new.chain, new.requester, RequestSource.CHAIN, new.stamp, requester_id=new.requester_id))
        )
    elif new.stage in (Stage.CONFLICT, Stage.FAILED):
        effects.append(Reply(f"@{new.requester} {_describe_failure(new)}"))  # an edit of the table would notify nobody
    return effects


def _describe_failure(pick: Pick) -> str:
    if pick.stage is Stage.FAILED:
        return f"the pick onto {code(pick.branch)} failed: {pick.detail}. To try again, comment {pick.command}."
    where = f"#{pick.issue}" if pick.issue else "The **Cherry-picks** comment"
    return (
        f"the pick onto {code(pick.branch)} conflicts in {code_listing(pick.conflicts, limit=5)}. "
        f"{where} has the commands to make it by hand."
    )
