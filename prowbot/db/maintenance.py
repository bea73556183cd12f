"""Routine work on the database: deleting old rows in batches, and a test write for health checks."""

import os
from collections.abc import Sequence
from datetime import datetime
from functools import cache, partial
from typing import Any

from sqlalchemy import ColumnExpressionArgument, Connection, Row, bindparam, delete, select
from sqlalchemy.orm import InstrumentedAttribute

from prowbot.db.database import Database, Work
from prowbot.db.statements import upsert
from prowbot.db.tables import CacheRow

BATCH = 100

PROBE_BYTES = 1 << 20  # large, because a nearly full disk may take a small write and still refuse a webhook

_PROBE_KEY = "write probe"


async def delete_older(
    database: Database, age: InstrumentedAttribute[Any], cutoff: datetime, *conditions: ColumnExpressionArgument[bool]
) -> None:
    """Delete rows older than `cutoff` in short transactions, so that other writes get their turn.

    Rows are found without a lock, along an index on `age`, and each is checked again as it is deleted.
    """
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


def probe_transactions(now: datetime, size: int) -> list[Work[None]]:
    """Return two transactions that store `size` bytes and remove them. A full database still answers reads."""
    row = {"key": _PROBE_KEY, "read_at": now, "value": _filler(size)}
    return [partial(upsert, model=CacheRow, rows=[row]), _remove_probe]


@cache
def _filler(size: int) -> bytes:
    """Return random bytes, which PostgreSQL cannot compress. They are cached, as failed writes free their data late."""
    return os.urandom(size)


def _remove_probe(connection: Connection) -> None:
    connection.execute(delete(CacheRow).where(CacheRow.key == _PROBE_KEY))
