"""PostgreSQL, in few round trips, on connections that do not hang when the machine at either end vanishes."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import psycopg
from sqlalchemy import Connection, NullPool, create_engine, event, exc, make_url

from prowbot.db.database import READ_ONLY, Database, T, Work, is_outage, pooled_engine
from prowbot.db.pipeline import Pipeline
from prowbot.model.errors import Unavailable

BRIEF_THREADS = 6
CONFLICT_RETRIES = 5  # of a transaction that lost a deadlock; after those it counts as an outage
SILENCE_SECONDS = 10  # less than a lease, so that a vanished replica's locks end before its work is taken over
ISOLATION = "READ COMMITTED"  # whoever gets a lane's lock must see what its last holder did

_PATIENCE = {
    "connect_timeout": 5,
    "keepalives_idle": SILENCE_SECONDS // 2,
    "keepalives_interval": 1,
    "keepalives_count": SILENCE_SECONDS // 2,
    "tcp_user_timeout": SILENCE_SECONDS * 1000,
}
_CONFLICTS = ("40001", "40P01")  # a serialisation failure, a deadlock


class Postgres(Database):
    """After each round trip a thread waits for the interpreter again, so brief work goes through pipelines."""

    def __init__(self, url: str) -> None:
        super().__init__(pooled_engine(url, connect_args=connect_args(url), isolation_level=ISOLATION))
        self._piped = create_engine(
            url,
            connect_args=connect_args(url) | {"cursor_factory": psycopg.RawCursor},
            paramstyle="numeric_dollar",
            isolation_level="AUTOCOMMIT",  # we say BEGIN ourselves
            poolclass=NullPool,
            hide_parameters=True,
        )
        self._brief = ThreadPoolExecutor(BRIEF_THREADS, thread_name_prefix="database")
        self._pipelines: dict[int, Pipeline] = {}  # by thread

    async def read(self, work: Work[T], brief: bool = False) -> T:
        return await (self._briefly(work) if brief else super().read(work))

    async def write(self, work: Work[T], brief: bool = False) -> T:
        return await (self._briefly(partial(_committed, work)) if brief else super().write(work))

    def end_abandoned_transactions(self) -> None:
        def configure(driver: Any, _: object) -> None:
            driver.execute(f"SET idle_in_transaction_session_timeout = {int(SILENCE_SECONDS * 1000)}")
            driver.commit()

        for engine in (self.engine, self._piped):
            event.listen(engine, "connect", configure)
        self.engine.dispose()

    def close(self) -> None:
        self._brief.shutdown()
        for pipeline in self._pipelines.values():
            pipeline.close()
        super().close()

    def _run(self, work: Work[T], writing: bool) -> T:
        """Rather than test each connection before its use, it runs the work again if one proves to be dead."""
        reached_commit = False

        def attempt(connection: Connection) -> T:
            nonlocal reached_commit
            result = work(connection)
            reached_commit = True
            return result

        try:
            return _past_conflicts(partial(super()._run, attempt, writing))
        except Unavailable as outage:
            if _state(outage) == READ_ONLY:
                self.engine.dispose()  # or we would stay with the standby when the server's name has moved on
            if (reached_commit and writing) or not getattr(outage.__cause__, "connection_invalidated", False):
                raise
        return _past_conflicts(partial(super()._run, work, writing))

    def _briefly(self, work: Work[T]) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._brief, _past_conflicts, partial(self._run_piped, work))

    def _run_piped(self, work: Work[T]) -> T:
        """After any failure the connection is closed, which undoes whatever it had begun."""
        thread = threading.get_ident()
        pipeline = self._pipelines.pop(thread, None)
        if pipeline and pipeline.has_hung_up():
            pipeline.close()
            pipeline = None
        try:
            pipeline = pipeline or Pipeline(self._piped.connect())
            result = work(pipeline.connection)
            pipeline.flush()
        except BaseException as error:
            if pipeline:
                pipeline.close()
            if isinstance(error, exc.DBAPIError) and (not pipeline or is_outage(error)):
                raise Unavailable(f"database: {error.orig}") from error
            raise
        self._pipelines[thread] = pipeline
        return result


def connect_args(url: str) -> dict[str, object]:
    """The URL's own time limits win."""
    patience = {name: value for name, value in _PATIENCE.items() if name not in make_url(url).query}
    # psycopg would number its prepared statements, and behind a pooler one could run in place of another.
    return {**patience, "client_encoding": "utf8", "prepare_threshold": None}


def _committed(work: Work[T], connection: Connection) -> T:
    pipeline: Pipeline = connection.get_execution_options()["pipeline"]
    pipeline.add(f"BEGIN ISOLATION LEVEL {ISOLATION}")
    result = work(connection)
    pipeline.add("COMMIT")
    return result


def _past_conflicts(transact: Callable[[], T]) -> T:
    """A transaction that was undone to let another through can simply run again."""
    for _ in range(CONFLICT_RETRIES):
        try:
            return transact()
        except Unavailable as outage:
            if _state(outage) not in _CONFLICTS:
                raise
    return transact()


def _state(outage: Unavailable) -> str | None:
    return getattr(getattr(outage.__cause__, "orig", None), "sqlstate", None)
