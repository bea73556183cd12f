"""Rows that a plugin keeps about an item."""

from collections.abc import Sequence
from functools import cache
from typing import TypeVar

from sqlalchemy import Connection, Table, bindparam, select
from sqlalchemy.orm import Mapped, class_mapper, mapped_column

from prowbot.db.base import Base
from prowbot.db.prepared import Prepared
from prowbot.db.statements import append, upsert
from prowbot.model.items import ItemRef


class Record(Base, kw_only=True):
    """A SQLAlchemy table that is also a dataclass, for rows about an item. The engine fills in `repo` and `number`.

    With a primary key that starts with `repo` and `number`, `Save` replaces the row of that key. With a `Serial`
    column `id`, the table is a log and `Save` appends. An installed plugin's tables start with the plugin's name.
    """

    __abstract__ = True

    repo: Mapped[str] = mapped_column(default="", compare=False)
    number: Mapped[int] = mapped_column(default=0, compare=False)

    def replaces(self, other: "Record") -> bool:
        """Return whether saving this record overwrites `other`, a record of the same item."""
        key = self.__table__.primary_key.columns.keys()
        own_key = [name for name in key if name not in ("repo", "number")]
        return "id" not in key and all(getattr(self, name) == getattr(other, name) for name in own_key)


R = TypeVar("R", bound=Record)


def load_records(connection: Connection, model: type[R], ref: ItemRef) -> list[R]:
    _, query = _layout(model.__table__)
    return as_records(model, query.rows(connection, {"repo": ref.repo, "number": ref.number}))


def as_records(model: type[R], rows: Sequence[Sequence[object]]) -> list[R]:
    """Convert rows that have all of the table's columns."""
    names, _ = _layout(model.__table__)
    records: list[R] = [class_mapper(model).class_manager.new_instance() for _ in rows]
    for record, row in zip(records, rows, strict=True):
        vars(record).update(zip(names, row, strict=True))  # like the ORM; ten times quicker than setattr
    return records


def save_record(connection: Connection, record: Record, ref: ItemRef) -> None:
    names, _ = _layout(record.__table__)
    row = {name: getattr(record, name) for name in names if name != "id"} | {"repo": ref.repo, "number": ref.number}
    if "id" in names:
        append(connection, type(record), row)
    else:
        upsert(connection, type(record), [row])


@cache
def _layout(table: Table) -> tuple[list[str], Prepared]:
    of_item = (table.c.repo == bindparam("repo")) & (table.c.number == bindparam("number"))
    return table.columns.keys(), Prepared(select(table).where(of_item).order_by(*table.primary_key))
