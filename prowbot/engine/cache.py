"""Copies of what we read from GitHub, kept in the database so that a restart or another replica has them too."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta
from typing import Any, TypeVar, cast
from weakref import WeakValueDictionary

from cachetools import LRUCache
from sqlalchemy import Connection, bindparam, delete, select

from prowbot.db.database import Database
from prowbot.db.statements import upsert
from prowbot.db.tables import CacheRow
from prowbot.model.clock import Clock
from prowbot.model.stored import from_json, to_json

T = TypeVar("T")
Fetch = Callable[[], Awaitable[T]]

MEMORY_BYTES = 16 << 20  # measured as stored
_LOAD = select(CacheRow.read_at, CacheRow.value).where(CacheRow.key == bindparam("key"))


class Cache:
    """`shape` is the type of the value: bytes, or anything that pydantic can turn into JSON."""

    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock
        self._memory: LRUCache[str, tuple[Any, int]] = LRUCache(MEMORY_BYTES, getsizeof=lambda entry: entry[1])
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def fixed(self, key: str, shape: Any, fetch: Fetch[T]) -> T:
        """For a value that its key determines for good, such as a blob."""
        async with self._locks.setdefault(key, asyncio.Lock()):
            entry = self._memory.get(key) or await self._load(key, shape) or await self._fetch(key, shape, fetch)
            if entry[1] <= MEMORY_BYTES:
                self._memory[key] = entry
            return cast(T, entry[0])

    async def kept(self, key: str, shape: Any) -> Any:
        """A value that `fixed` or `keep` has stored, or None. It never waits for one that is being fetched."""
        entry = self._memory.get(key) or await self._load(key, shape)
        return entry[0] if entry else None

    async def recent(self, key: str, shape: Any, fetch: Fetch[T], max_age: timedelta | None = None) -> T:
        """For a value that can change. Without `max_age`, any copy will do."""
        async with self._locks.setdefault(key, asyncio.Lock()):
            since = self._clock.now() - max_age if max_age else None
            entry = await self._load(key, shape, since) or await self._fetch(key, shape, fetch)
            return cast(T, entry[0])

    async def fresh(self, key: str, shape: Any, fetch: Fetch[T]) -> T:
        value, _ = await self._fetch(key, shape, fetch)
        return value

    async def keep(self, key: str, shape: Any, value: object) -> None:
        """For `kept` to find, when the caller works the value out from the last one."""
        await self._fetch(key, shape, lambda: asyncio.sleep(0, value))

    async def _load(self, key: str, shape: Any, since: datetime | None = None) -> tuple[Any, int] | None:
        row = await self._database.read(lambda connection: connection.execute(_LOAD, {"key": key}).first())
        if row is None or (since and row.read_at < since):
            return None
        return row.value if shape is bytes else from_json(row.value, shape), len(key) + len(row.value)

    async def _fetch(self, key: str, shape: Any, fetch: Fetch[T]) -> tuple[T, int]:
        read_at = self._clock.now()
        value = await fetch()
        data = value if isinstance(value, bytes) else to_json(value, shape).encode()
        row = {"key": key, "read_at": read_at, "value": data}
        await self._database.write(lambda connection: upsert(connection, CacheRow, [row], unless_later="read_at"))
        return value, len(key) + len(data)


def forget_all(connection: Connection, prefix: str) -> None:
    connection.execute(delete(CacheRow).where(CacheRow.key.startswith(prefix, autoescape=True)))


def forget(connection: Connection, key: str) -> None:
    connection.execute(delete(CacheRow).where(CacheRow.key == key))
