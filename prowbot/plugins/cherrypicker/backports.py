"""A pull request that is itself a backport tells its source how it fares, whether we opened it or a person did."""

from dataclasses import replace

from sqlalchemy import PrimaryKeyConstraint
from sqlalchemy.orm import Mapped

from prowbot.db.records import Record
from prowbot.engine import facts
from prowbot.engine.context import Context
from prowbot.engine.errands import Tell
from prowbot.engine.plan import Save
from prowbot.model.effects import Effect
from prowbot.model.events import Stamp
from prowbot.model.items import ItemRef, State
from prowbot.plugins.cherrypicker.errands import BackportChanged
from prowbot.plugins.cherrypicker.picks import MADE, WANTED, Pick, Stage, Way
from prowbot.plugins.cherrypicker.requests import new_pick
from prowbot.plugins.cherrypicker.texts import parents_of


class Told(Record, kw_only=True):
    """What a backport last told one of its sources."""

    __tablename__ = "backports"
    __table_args__ = (PrimaryKeyConstraint("repo", "number", "source"),)

    source: Mapped[int]
    branch: Mapped[str]
    state: Mapped[State]


async def news_for_sources(ctx: Context) -> list[Effect]:
    told = {row.source: row for row in await ctx.records(Told)}
    parents = parents_of(ctx.item)
    news = []
    for source in dict.fromkeys([*parents, *told]):
        old, new = told.get(source), Told(source=source, branch=ctx.pull.base_ref, state=ctx.item.state)
        if old and (source not in parents or old.branch != new.branch) and old.state is not State.CLOSED:
            news.append(replace(old, state=State.CLOSED))  # it is no longer that source's pick onto that branch
        if source in parents and new != old:
            news.append(new)
    if not news:
        return []

    author = ctx.item.author
    trusted = author == ctx.bot or await facts.is_collaborator(ctx, author) or await facts.is_member(ctx, author)
    effects: list[Effect] = []
    for row in news:
        change = BackportChanged(
            branch=row.branch, pull=ctx.item.ref.number, state=row.state, author=author, trusted=trusted
        )
        effects += [Save(row), Tell(ItemRef(ctx.repo, row.source), change)]
    return effects


def with_backport(ctx: Context, pick: Pick | None, backport: BackportChanged) -> Pick | None:
    """The source's row once it has heard of this backport, or None if that changes nothing."""
    is_known = pick is not None and pick.pull == backport.pull
    if backport.state is State.CLOSED:
        if pick and is_known and pick.stage is Stage.OPENED:
            return replace(pick, stage=Stage.CANCELLED, conflicts=[], detail=f"#{backport.pull} was closed")
        return None

    stage = Stage.MERGED if backport.state is State.MERGED else Stage.OPENED
    if pick and is_known:
        return replace(pick, stage=stage, detail="")
    if backport.branch == ctx.pull.base_ref:
        return None
    if pick and pick.stage in MADE and (pick.stage is Stage.MERGED or stage is Stage.OPENED):
        return None
    if pick and pick.stage in WANTED and not (backport.trusted or stage is Stage.MERGED):
        return None  # anyone can write the marker, so a stranger's pull request does not stop a member's pick

    if pick and pick.requester and backport.author == ctx.bot:
        return replace(pick, stage=stage, pull=backport.pull, detail="")
    by_hand = new_pick(
        [backport.branch], backport.author, Way.BY_HAND, pick.stamp if pick else Stamp(ctx.item.created_at)
    )
    return replace(by_hand, stage=stage, pull=backport.pull, serial=pick.serial + 1 if pick else 0)
