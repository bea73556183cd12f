"""All pools at a glance, and what in them needs attention."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Select, SQLColumnExpression, case, func, literal, select, union_all

from prowbot.dashboard import Access, Alert, Nav, PageRequest, View
from prowbot.model.markdown import code, count
from prowbot.model.stored import from_json
from prowbot.plugins.merge.merging.candidates import Candidate, Place
from prowbot.plugins.merge.merging.halts import Pause
from prowbot.plugins.merge.merging.options import TIDE
from prowbot.plugins.merge.tide.pages.declaration import Branch, pages
from prowbot.plugins.merge.tide.parking import BRIEF
from prowbot.plugins.merge.tide.pools import Pool, PoolRow

MAX_PAUSES_NAMED = 5
MAX_PARKED_COUNTED = 500

_OPEN = [place for place in Place if place is not Place.GONE]


@pages.page("/queue", Access.ANYONE, Nav("Merge queue", "merge", "Work", 25))
async def pools(request: PageRequest) -> View:
    found = await request.listing(
        _pools(request),
        lambda row: (Branch.of(request, row.repo, row.branch), row, from_json(row.data, Pool) if row.data else Pool()),
    )
    return View("pools.html", found=found, is_on=bool(request.config.options(TIDE, "*").queries))


def _pools(request: PageRequest) -> Select[*tuple[Any, ...]]:
    """A branch has a pool if it has open pull requests, a pause or a past. The busiest come first."""
    where = (Candidate.place, Candidate.repo, Candidate.base_ref)
    counts = select(Candidate.place, Candidate.repo, Candidate.base_ref.label("branch"), func.count().label("pulls"))
    places = counts.where(Candidate.place.in_(_OPEN)).group_by(*where).subquery()

    def among(*wanted: Place) -> ColumnElement[int]:
        return case((places.c.place.in_(wanted), places.c.pulls), else_=0)

    nothing = (literal(0), literal(0), literal(0))
    parts = union_all(
        select(
            places.c.repo,
            places.c.branch,
            among(Place.QUEUED).label("queued"),
            among(Place.HALTED).label("halted"),
            among(Place.BLOCKED, Place.CHECKING).label("blocked"),
        ),
        select(Pause.repo, Pause.branch, *nothing),
        select(PoolRow.repo, PoolRow.branch, *nothing),
    ).subquery()

    def of_pool(table: type[Pause | PoolRow], column: SQLColumnExpression[str]) -> ColumnElement[str]:
        return select(column).where(table.repo == parts.c.repo, table.branch == parts.c.branch).scalar_subquery()

    queued, halted, blocked = (func.sum(parts.c[name]).label(name) for name in ("queued", "halted", "blocked"))
    paused_by, data = of_pool(Pause, Pause.by).label("paused_by"), of_pool(PoolRow, PoolRow.data).label("data")
    query = select(parts.c.repo, parts.c.branch, queued, halted, blocked, paused_by, data)
    query = query.where(parts.c.repo == repo if (repo := request.repo_filter()) else request.visible(parts.c.repo))
    query = query.group_by(parts.c.repo, parts.c.branch)
    return query.order_by(halted.desc(), queued.desc(), parts.c.repo, parts.c.branch)


@pages.alert_source
async def pauses(request: PageRequest) -> Sequence[Alert]:
    query = select(Pause).where(request.visible(Pause.repo)).order_by(Pause.at).limit(MAX_PAUSES_NAMED + 1)
    rows = await request.query(lambda connection: connection.execute(query).all())
    if len(rows) > MAX_PAUSES_NAMED:
        return [Alert(f"Merging is paused on more than {MAX_PAUSES_NAMED} branches.", "/queue")]
    return [
        Alert(
            f"Merging into {code(row.branch)} of {row.repo} is paused: {code(row.reason)}.",
            Branch.of(request, row.repo, row.branch).link,
        )
        for row in rows
    ]


@pages.alert_source
async def parked(request: PageRequest) -> Sequence[Alert]:
    """Those that are set aside for only a moment need nobody."""
    query = select(Candidate.number).where(
        Candidate.parked_until > request.now + BRIEF, Candidate.place != Place.GONE, request.visible(Candidate.repo)
    )
    found = len(await request.query(lambda connection: connection.scalars(query.limit(MAX_PARKED_COUNTED)).all()))
    text = f"The merge queue has set aside {'at least ' * (found == MAX_PARKED_COUNTED)}{count(found, 'pull request')}."
    return [Alert(text, "/pulls?blocker=parked")] if found else []
