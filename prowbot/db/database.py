"""Runs whole transactions off the event loop."""

import asyncio
import re
import sqlite3
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar, cast

from sqlalchemy import Connection, Engine, create_engine, event, exc, make_url

from prowbot.config.settings import SettingsError
from prowbot.db.outages import is_outage
from prowbot.db.postgresql import connect_args, is_conflict
from prowbot.model.errors import Unavailable

T = TypeVar("T")
Work = Callable[[Connection], T]

THREADS = 8
BRIEF_THREADS = 3  # on PostgreSQL; more would only keep the event loop waiting for the interpreter
BUSY_SECONDS = 5  # to wait for another process's write to SQLite
CONFLICT_RETRIES = 5  # of a transaction that lost a deadlock; after those it counts as an outage

_AT_IN_PASSWORD = re.compile(r"postgresql[^/]*//[^:/]*:[^@]*@.*@")


class Database:
    """Work may be run more than once before it commits, so it must change nothing but the database."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._threads = ThreadPoolExecutor(THREADS, thread_name_prefix="database")

    async def read(self, work: Work[T], brief: bool = False) -> T:
        """`brief` promises a few look-ups by index, which need not see one and the same moment.

        SQLite does those in less time than a thread takes to wake.
        """
        return await asyncio.get_running_loop().run_in_executor(self._threads, self._run, work, False)

    async def write(self, work: Work[T], brief: bool = False) -> T:
        """Returns once the changes are on disk. Raises Unavailable if the database is down or full."""
        return await asyncio.get_running_loop().run_in_executor(self._threads, self._run, work, True)

    def close(self) -> None:
        self._threads.shutdown()
        self.engine.dispose()

    @contextmanager
    def transaction(self, writing: bool = True) -> Iterator[Connection]:
        """A blocking transaction, for code that has no event loop."""
        connection = None
        try:
            with self.engine.connect() as connection, connection.execution_options(writing=writing).begin():
                yield connection
        except exc.DBAPIError as error:
            if connection is not None and not is_outage(error):
                raise
            raise Unavailable(f"database: {error.orig}") from error

    def _run(self, work: Work[T], writing: bool, retries: int = CONFLICT_RETRIES) -> T:
        try:
            with self.transaction(writing) as connection:
                return work(connection)
        except Unavailable as outage:
            if not (retries and is_conflict(outage.__cause__)):
                raise
        return self._run(work, writing, retries - 1)


class Postgres(Database):
    """Each round trip makes a thread wait for the interpreter again, so there are as few as can be."""

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        self._brief = ThreadPoolExecutor(BRIEF_THREADS, thread_name_prefix="database")

    async def read(self, work: Work[T], brief: bool = False) -> T:
        if not brief:
            return await super().read(work)
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._brief, self._run, partial(_without_transaction, work), False)

    async def write(self, work: Work[T], brief: bool = False) -> T:
        threads = self._brief if brief else self._threads
        return await asyncio.get_running_loop().run_in_executor(threads, self._run, work, True)

    def close(self) -> None:
        self._brief.shutdown()
        super().close()

    def _run(self, work: Work[T], writing: bool, retries: int = CONFLICT_RETRIES) -> T:
        """Rather than test each connection before its use, it runs the work again if one proves to be dead."""
        reached_commit = False

        def attempt(connection: Connection) -> T:
            nonlocal reached_commit
            result = work(connection)
            reached_commit = True
            return result

        try:
            return super()._run(attempt, writing, retries)
        except Unavailable as outage:
            if (reached_commit and writing) or not getattr(outage.__cause__, "connection_invalidated", False):
                raise
        return super()._run(work, writing, retries)


def _without_transaction(work: Work[T], connection: Connection) -> T:
    driver: Any = connection.connection.dbapi_connection
    driver.autocommit = True
    try:
        return work(connection)
    finally:
        if not driver.closed:
            driver.autocommit = False


@dataclass(frozen=True, slots=True)
class _Waiting:
    work: Work[Any]
    brief: bool
    result: asyncio.Future[Any]


class Sqlite(Database):
    """SQLite has one writer, so writes that queue up behind a commit share the next one."""

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        self._waiting: list[_Waiting] = []
        self._committer: asyncio.Task[None] | None = None
        self._at_hand: dict[bool, Connection] = {}  # the event loop's own, for reading and for writing
        event.listen(engine, "connect", self._configure)
        event.listen(engine, "begin", self._begin)

    @staticmethod
    def _configure(driver: Any, _: object) -> None:
        driver.isolation_level = None  # we say BEGIN ourselves
        _switch_to_wal(driver)
        driver.execute("PRAGMA synchronous=FULL")

    @staticmethod
    def _begin(connection: Connection) -> None:
        options = connection.get_execution_options()
        if not options.get("at_hand"):
            connection.exec_driver_sql("BEGIN IMMEDIATE" if options.get("writing") else "BEGIN")

    async def read(self, work: Work[T], brief: bool = False) -> T:
        if not (brief and (connection := self._begun(writing=False))):
            return await super().read(work)
        with self._ending(connection):
            return work(connection)

    async def write(self, work: Work[T], brief: bool = False) -> T:
        result: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._waiting.append(_Waiting(work, brief, result))
        if self._committer is None or self._committer.done():
            self._committer = asyncio.create_task(self._commit_waiting())
        return await result

    def close(self) -> None:
        self._threads.shutdown()
        for connection in self._at_hand.values():
            connection.close()
        super().close()

    async def _commit_waiting(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting, []
            await self._commit(batch)

    async def _commit(self, batch: list[_Waiting]) -> None:
        try:
            values = await self._write_all(batch)
        except Exception as error:
            if len(batch) > 1 and not isinstance(error, Unavailable):
                for one in batch:  # one's fault must not fail the others
                    await self._commit([one])
            for each in batch:
                if not each.result.done():
                    each.result.set_exception(error)
        else:
            for each, value in zip(batch, values, strict=True):
                if not each.result.done():
                    each.result.set_result(value)

    async def _write_all(self, batch: list[_Waiting]) -> list[Any]:
        if not (all(each.brief for each in batch) and (at_hand := self._begun(writing=True))):
            return await super().write(lambda connection: [each.work(connection) for each in batch])
        with self._ending(at_hand) as driver:
            changes = driver.total_changes
            values = [each.work(at_hand) for each in batch]
            if driver.total_changes != changes:  # only this waits for the disk
                await asyncio.get_running_loop().run_in_executor(self._threads, driver.commit)
            return values

    def _begun(self, writing: bool) -> Connection | None:
        """None where it would have to wait or has failed, which a thread then sees to."""
        try:
            if writing not in self._at_hand:
                if not self.engine.pool.checkedin():  # type: ignore[attr-defined]
                    return None
                self._at_hand[writing] = self.engine.connect().execution_options(at_hand=True)
                _driver(self._at_hand[writing]).execute("PRAGMA busy_timeout=0")
            if writing:
                _driver(self._at_hand[writing]).execute("BEGIN IMMEDIATE")
        except (sqlite3.Error, exc.DBAPIError):
            return None
        return self._at_hand[writing]

    @contextmanager
    def _ending(self, connection: Connection) -> Iterator[sqlite3.Connection]:
        driver = _driver(connection)
        try:
            yield driver
        except (sqlite3.Error, exc.DBAPIError) as error:
            wrapped = error if isinstance(error, exc.DBAPIError) else exc.OperationalError(None, None, error)
            if not is_outage(wrapped):
                raise
            raise Unavailable(f"database: {wrapped.orig}") from error
        finally:
            driver.rollback()


def _driver(connection: Connection) -> sqlite3.Connection:
    return cast(sqlite3.Connection, connection.connection.dbapi_connection)


def _switch_to_wal(driver: sqlite3.Connection) -> None:
    """When two processes try this on a new file at once, SQLite fails one of them without waiting."""
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            driver.execute("PRAGMA journal_mode=WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _check(url: str) -> None:
    """The libraries' own messages would quote the part of a password that they took for a host or a port."""
    with suppress(ValueError, exc.ArgumentError):
        if make_url(url) and not _AT_IN_PASSWORD.match(url):
            return
    raise SettingsError(
        "PROWBOT_DATABASE_URL: must be postgresql://USER:PASSWORD@HOST:PORT/NAME, with any @ in the password as %40"
    )


def open_database(url: str) -> Database:
    _check(url)
    # Parameters hold private repositories' text, which must stay out of error messages.
    options: dict[str, Any] = {"pool_size": THREADS + BRIEF_THREADS, "hide_parameters": True}
    if url.startswith("sqlite"):
        return Sqlite(create_engine(url, connect_args={"timeout": BUSY_SECONDS}, **options))
    options["isolation_level"] = "READ COMMITTED"  # whoever gets a lane's lock must see what its last holder did
    return Postgres(create_engine(url, connect_args=connect_args(url), **options))
