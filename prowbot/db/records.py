"""Rows that a plugin keeps about an item."""

from typing import TypeVar

from sqlalchemy import Connection, insert, select
from sqlalchemy.orm import Mapped, mapped_column

from prowbot.db.base import Base
from prowbot.db.statements import upsert
from prowbot.model.items import ItemRef


class Record(Base, kw_only=True):
    """A table that is also a dataclass. The engine fills in `repo` and `number`.

    With an `id` that the database numbers, the table is a log and saving appends.
    With a primary key that starts with `repo` and `number`, saving replaces the row of that key.
    """

    __abstract__ = True

    repo: Mapped[str] = mapped_column(default="", compare=False)
    number: Mapped[int] = mapped_column(default=0, compare=False)

    def replaces(self, other: "Record") -> bool:
        key = self.__table__.primary_key.columns.keys()
        own_key = [name for name in key if name not in ("repo", "number")]
        return "id" not in key and all(getattr(self, name) == getattr(other, name) for name in own_key)


R = TypeVar("R", bound=Record)


def load_records(connection: Connection, model: type[R], ref: ItemRef) -> list[R]:
    table = model.__table__
    query = select(table).where(table.c.repo == ref.repo, table.c.number == ref.number).order_by(*table.primary_key)
    return [model(**row._asdict()) for row in connection.execute(query)]


def save_record(connection: Connection, record: Record, ref: ItemRef) -> None:
    table = record.__table__
    row = {column.key: getattr(record, column.key) for column in table.columns if column.key != "id"}
    row |= {"repo": ref.repo, "number": ref.number}
    if "id" in table.primary_key.columns:
        connection.execute(insert(table), row)
    else:
        upsert(connection, type(record), [row])
