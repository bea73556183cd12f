"""Deletes many rows in many short transactions, so that other writes get their turn."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial
from typing import Any

from sqlalchemy import ColumnExpressionArgument, Connection, Row, bindparam, delete, select
from sqlalchemy.orm import InstrumentedAttribute

from prowbot.db.database import Database

BATCH = 100


async def delete_older(
    database: Database, age: InstrumentedAttribute[Any], cutoff: datetime, *conditions: ColumnExpressionArgument[bool]
) -> None:
    """Rows are searched for without a lock, along an index on `age`, and each is checked again as it is deleted."""
    table = age.class_.__table__
    key = list(table.primary_key)
    search = select(age, *key).where(age < cutoff, *conditions).order_by(age).limit(BATCH)
    this_row = [column == bindparam(f"old_{column.name}") for column in key]
    removal = delete(table).where(*this_row, age < cutoff, *conditions)

    def find(since: datetime | None, connection: Connection) -> Sequence[Row[*tuple[Any, ...]]]:
        return connection.execute(search.where(age >= since) if since else search).all()

    def remove(rows: Sequence[Row[*tuple[Any, ...]]], connection: Connection) -> None:
        for _, *values in rows:
            connection.execute(removal, {f"old_{column.name}": each for column, each in zip(key, values, strict=True)})

    reached = None
    while rows := await database.read(partial(find, reached)):
        await database.write(partial(remove, rows))
        reached = rows[-1][0]
