"""Finds and counts the picks that a page's parameters ask for."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Row, func, select

from prowbot.api import PageRequest
from prowbot.dashboard import Listing
from prowbot.db.tables import ItemRow
from prowbot.plugins.backports.cherrypicker.picks import Pick, Stage

MAX_COUNTED = 2_000
MAX_BRANCHES = 12


@dataclass(frozen=True, slots=True)
class ListedPick:
    pick: Pick
    title: str

    @classmethod
    def of(cls, row: Row[*tuple[Any, ...]]) -> "ListedPick":
        values = row._asdict()
        title = values.pop("title")
        return cls(Pick(**values), title or "")


@dataclass(frozen=True, slots=True)
class Summary:
    branches: dict[str, Counter[Stage]]
    stages: list[Stage]
    is_partial: bool


async def search(request: PageRequest) -> Listing[ListedPick]:
    title = select(ItemRow.title).where(ItemRow.repo == Pick.repo, ItemRow.number == Pick.number)
    query = select(Pick.__table__, title.scalar_subquery().label("title")).where(*_visible_picks(request))
    if branch := request.text("branch"):
        query = query.where(Pick.branch == branch)
    if state := request.choice("state", list(Stage)):
        query = query.where(Pick.stage == Stage(state))
    ordered = query.order_by(Pick.decided_at.desc(), Pick.number.desc(), Pick.repo, Pick.branch)
    return await request.listing(ordered, ListedPick.of)


async def summarise(request: PageRequest) -> Summary:
    """The newest picks, on the branches that had one last."""
    query = select(Pick.branch, Pick.stage).where(*_visible_picks(request)).order_by(Pick.decided_at.desc())
    rows = await request.query(lambda connection: connection.execute(query.limit(MAX_COUNTED)).all())
    counts: defaultdict[str, Counter[Stage]] = defaultdict(Counter)
    for branch, stage in rows:
        counts[branch][stage] += 1
    shown = {branch: counts[branch] for branch in sorted(list(counts)[:MAX_BRANCHES])}
    stages = [stage for stage in Stage if any(stage in each for each in shown.values())]
    return Summary(shown, stages, is_partial=len(rows) == MAX_COUNTED or len(shown) < len(counts))


async def count_in(request: PageRequest, stage: Stage) -> int:
    """Up to `MAX_COUNTED`."""
    some = select(Pick.number).where(Pick.stage == stage, request.visible(Pick.repo)).limit(MAX_COUNTED)
    query = select(func.count()).select_from(some.subquery())
    return await request.query(lambda connection: connection.execute(query).scalar_one())


def _visible_picks(request: PageRequest) -> Iterator[ColumnElement[bool]]:
    yield Pick.requester.is_not(None)
    yield Pick.repo == repo if (repo := request.repo_filter()) else request.visible(Pick.repo)
