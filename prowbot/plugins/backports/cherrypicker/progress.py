"""Moves a pick's row on when its worker or a backport has news, and does what follows from the move."""

from dataclasses import replace

from prowbot.api import Context, Effect, Emit, ItemRef, Reply, Save, State
from prowbot.model.events import EventOrder
from prowbot.model.markdown import code, code_listing
from prowbot.plugins.backports.cherrypicker.options import OPTIONS
from prowbot.plugins.backports.cherrypicker.picks import MADE, WANTED, Pick, Stage, Way
from prowbot.plugins.backports.cherrypicker.requests import new_pick, pick_for
from prowbot.plugins.backports.cherrypicker.tasks import BackportChanged, BackportOpened, PickProgressed


async def hear_worker(ctx: Context, news: PickProgressed) -> list[Effect]:
    old = await pick_for(ctx, news.branch)
    if not old:
        return []
    new = replace(old, conflicts=list(news.conflicts), arguments=list(news.arguments), issue=news.issue)
    if news.pull and news.pull == old.pull:  # its own webhook came first, and knows its state better
        return [Save(new)]

    # A pull request that exists is recorded even if its request was cancelled a moment too late.
    if old.stage in MADE or not (news.pull or (old.serial == news.serial and old.stage in WANTED)):
        return []
    detail = old.detail if news.stage is Stage.RUNNING else news.detail
    return await _move(ctx, old, replace(new, stage=news.stage, pull=news.pull, detail=detail))


async def hear_backport(ctx: Context, news: BackportChanged) -> list[Effect]:
    old = await pick_for(ctx, news.branch)
    new = _with_known(ctx, old, news) if old and old.pull == news.pull else _with_new(ctx, old, news)
    return await _move(ctx, old, new) if new else []


def _with_known(ctx: Context, pick: Pick, backport: BackportChanged) -> Pick | None:
    if pick.stage is Stage.MERGED:
        return None
    if backport.state is not State.CLOSED:
        return _made(ctx, pick, backport)
    if ctx.item.state is not State.MERGED and pick.way is not Way.BY_HAND:  # the request that it stood in for remains
        return replace(pick, stage=Stage.WAITING, pull=None, tried_head=None, detail="")
    return replace(pick, stage=Stage.CANCELLED, conflicts=[], detail=f"#{backport.pull} was closed or repurposed")


def _with_new(ctx: Context, pick: Pick | None, backport: BackportChanged) -> Pick | None:
    if backport.state is State.CLOSED or backport.branch == ctx.pull.base_ref:
        return None
    if pick and pick.stage in MADE and (pick.stage is Stage.MERGED or backport.state is State.OPEN):
        return None
    if not backport.trusted and (backport.state is State.MERGED or (pick and pick.stage in WANTED)):
        return None  # anyone can write the marker, so a stranger's pull request does not stop a member's pick

    if pick and pick.requester and ctx.is_ours(backport.author):
        return _made(ctx, pick, backport)
    serial = pick.serial + 1 if pick else 0
    if not pick or pick.stage is Stage.CANCELLED or pick.way is Way.BY_HAND:
        pick = new_pick(
            [backport.branch], backport.author, Way.BY_HAND, pick.stamp if pick else EventOrder(ctx.item.created_at)
        )
    return _made(ctx, replace(pick, serial=serial, conflicts=[]), backport)


def _made(ctx: Context, pick: Pick, backport: BackportChanged) -> Pick:
    stage = Stage.MERGED if backport.state is State.MERGED else Stage.OPENED
    detail = "" if ctx.is_ours(backport.author) else f"made by {code(backport.author)}"
    return replace(pick, stage=stage, pull=backport.pull, detail=detail)


async def _move(ctx: Context, old: Pick | None, new: Pick) -> list[Effect]:
    """What follows hangs on the row and not on the worker, whose last word a crash can swallow."""
    effects: list[Effect] = [Save(new)]
    if new.pull and old and old.pull != new.pull and new.way is not Way.BY_HAND:
        kinds = sorted(label for label in ctx.item.labels if label.lower().startswith("kind/"))
        labels = (*kinds, *ctx.options(OPTIONS).labels)
        news = BackportOpened(
            requester=new.requester, requester_id=new.requester_id, labels=labels, chain=tuple(new.chain)
        )
        effects.append(Emit(ItemRef(ctx.repo, new.pull), news))
    elif new.stage is Stage.EMPTY and new.chain and not await pick_for(ctx, new.chain[0]):
        effects.append(Save(new_pick(new.chain, new.requester, Way.CHAIN, new.stamp, requester_id=new.requester_id)))
    elif new.stage in (Stage.CONFLICT, Stage.FAILED):
        effects.append(Reply(f"@{new.requester} {_bad_news(new)}"))  # an edit of the table would notify nobody
    return effects


def _bad_news(pick: Pick) -> str:
    if pick.stage is Stage.FAILED:
        return f"the pick onto {code(pick.branch)} failed: {pick.detail}. To try again, comment {pick.command}."
    where = f"#{pick.issue}" if pick.issue else "The **Cherry-picks** comment"
    return (
        f"the pick onto {code(pick.branch)} conflicts in {code_listing(pick.conflicts, limit=5)}. "
        f"{where} has the commands to make it by hand."
    )
