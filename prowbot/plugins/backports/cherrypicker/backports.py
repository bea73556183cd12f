"""A pull request that is itself a backport tells its source how it fares, whether we opened it or a person did."""

from dataclasses import replace

from sqlalchemy import PrimaryKeyConstraint
from sqlalchemy.orm import Mapped

from prowbot.api import Context, Effect, Emit, ItemRef, Record, Save, State, facts
from prowbot.plugins.backports.cherrypicker.tasks import BackportChanged
from prowbot.plugins.backports.cherrypicker.texts import parents_of


class LastReport(Record, kw_only=True):
    """What a backport last told one of its sources."""

    __tablename__ = "backports"
    __table_args__ = (PrimaryKeyConstraint("repo", "number", "source"),)

    source: Mapped[int]
    branch: Mapped[str]
    state: Mapped[State]


async def _report_to_sources(ctx: Context) -> list[Effect]:
    reported = {row.source: row for row in await ctx.records(LastReport)}
    parents = parents_of(ctx.item)
    reports = []
    for source in dict.fromkeys([*parents, *reported]):
        old, new = reported.get(source), LastReport(source=source, branch=ctx.pull.base_ref, state=ctx.item.state)
        if old and (source not in parents or old.branch != new.branch) and old.state is not State.CLOSED:
            reports.append(replace(old, state=State.CLOSED))  # it is no longer that source's pick onto that branch
        if source in parents and new != old:
            reports.append(new)
    if not reports:
        return []

    author = ctx.item.author
    trusted = ctx.is_ours(author) or await facts.is_collaborator(ctx, author) or await facts.is_member(ctx, author)
    effects: list[Effect] = []
    for row in reports:
        was_reviewed = row.state is State.MERGED and reported.get(row.source) == replace(row, state=State.OPEN)
        change = BackportChanged(
            branch=row.branch, pull=ctx.item.ref.number, state=row.state, author=author, trusted=trusted or was_reviewed
        )
        effects += [Save(row), Emit(ItemRef(ctx.repo, row.source), change)]
    return effects
