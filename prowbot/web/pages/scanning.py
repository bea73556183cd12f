"""Pages through a long table, newest first. Each page examines at most WINDOW rows, even if few of them match."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select, literal, select, tuple_
from sqlalchemy.orm import InstrumentedAttribute

from prowbot.dashboard import Listing, PageRequest
from prowbot.dashboard.request import PAGE_SIZE

WINDOW = 10_000

AnyRow = Row[*tuple[Any, ...]]


@dataclass(frozen=True, slots=True)
class Scan:
    rows: Sequence[AnyRow]
    resume: object = None  # the next page starts before this id
    is_cut_short: bool = False  # the window ended before the page was full

    def listing(self, request: PageRequest) -> Listing[AnyRow]:
        """Return the rows with their links. `previous` leads back to the newest page."""
        newest = request.link() if request.text("before") else None
        return Listing(self.rows, newest, request.link(before=self.resume) if self.resume else None)


def scan(
    connection: Connection,
    query: Select[*tuple[Any, ...]],
    order: Sequence[InstrumentedAttribute[Any]],
    indexed: Sequence[ColumnElement[bool]] = (),
    before: Sequence[object] | None = None,
    size: int = PAGE_SIZE,
) -> Scan:
    """Return a page of `query`'s rows, from among the next `WINDOW` rows that meet the `indexed` conditions.

    `order` must end with the id column.
    """

    def position(values: Sequence[object]) -> ColumnElement[Any]:
        return tuple_(*(literal(value, column.type) for column, value in zip(order, values, strict=True)))

    bounds = [*indexed, *([tuple_(*order) < position(before)] if before else [])]
    newest_first = [column.desc() for column in order]
    edge = connection.execute(select(*order).where(*bounds).order_by(*newest_first).offset(WINDOW - 1).limit(1)).first()
    if edge:
        bounds.append(tuple_(*order) >= position(edge))
    rows = connection.execute(query.where(*bounds).order_by(*newest_first).limit(size + 1)).all()
    if len(rows) > size:
        return Scan(rows[:size], rows[size - 1].id)
    return Scan(rows, edge.id, is_cut_short=True) if edge else Scan(rows)
