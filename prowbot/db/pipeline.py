"""Queues statements until a result is needed, then sends them to PostgreSQL in one round trip.

This uses libpq's pipeline mode directly, because psycopg's pipeline waits on the socket after every statement.
"""

import hashlib
import select
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import psycopg
from psycopg import pq
from psycopg.adapt import PyFormat, Transformer
from psycopg.errors import error_from_result
from psycopg.pq.abc import PGresult
from sqlalchemy import Connection, event, exc


@dataclass(slots=True)
class Statement:
    pipeline: "Pipeline"
    sql: str
    values: Sequence[Any]
    outcome: tuple[Sequence[Any], int] | None = field(default=None, init=False)

    def result(self) -> tuple[Sequence[Any], int]:
        """Return the statement's rows and its row count, flushing the pipeline if needed."""
        if self.outcome is None:
            self.pipeline.flush()
        assert self.outcome
        return self.outcome


class Pipeline:
    """A connection with a queue of statements. After any error, close the pipeline and make another."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection.execution_options(pipeline=self)
        driver = cast(psycopg.Connection[Any], connection.connection.dbapi_connection)
        self._server = driver.pgconn
        self._adapter = Transformer(driver)
        self._socket = select.poll()
        self._names: dict[str, bytes] = {}  # the statements that the server has prepared
        self._waiting: list[Statement] = []
        event.listen(connection, "before_cursor_execute", lambda *_: self.flush())

    def add(self, sql: str, values: Sequence[Any] = ()) -> Statement:
        self._waiting.append(statement := Statement(self, sql, values))
        return statement

    def flush(self) -> None:
        """Send all queued statements, and wait for their results."""
        if not self._waiting:
            return
        statements, self._waiting = self._waiting, []
        try:
            self._server.enter_pipeline_mode()
            asked = [each for statement in statements for each in self._send(statement)]
            self._server.pipeline_sync()
            for statement, result in zip(asked, self._results(), strict=True):
                if statement:
                    statement.outcome = self._rows(result), result.command_tuples or 0
            self._server.exit_pipeline_mode()
        except psycopg.Error as error:
            is_lost = error.diag.severity_nonlocalized in ("FATAL", "PANIC")
            raise exc.DBAPIError.instance(None, None, error, psycopg.Error, connection_invalidated=is_lost) from error

    def is_disconnected(self) -> bool:
        """Check an idle connection. The server sends unrequested data only when it is closing the connection."""
        self._socket.register(self._server.socket, select.POLLIN)
        return bool(self._socket.poll(0))

    def close(self) -> None:
        if not self.connection.closed:
            self.connection.invalidate()
            self.connection.close()

    def _send(self, statement: Statement) -> Iterator[Statement | None]:
        """Send a statement, preparing it first if needed. Yield one entry for each result: None for a prepare."""
        if not (name := self._names.get(statement.sql)):
            digest = hashlib.sha256(statement.sql.encode()).hexdigest()  # processes may share a pooled connection
            name = self._names[statement.sql] = f"prowbot_{digest[:32]}".encode()
            self._server.send_prepare(name, statement.sql.encode())
            yield None
        formats = [PyFormat.BINARY if isinstance(each, psycopg.Binary) else PyFormat.TEXT for each in statement.values]
        values = self._adapter.dump_sequence(statement.values, formats)
        self._server.send_query_prepared(name, values, self._adapter.formats)
        yield statement

    def _results(self) -> Iterator[PGresult]:
        while self._server.flush():
            self._wait(select.POLLIN | select.POLLOUT)
        while self._server.status == pq.ConnStatus.OK:
            while self._server.is_busy():
                self._wait(select.POLLIN)
            if (result := self._server.get_result()) is None:  # between two statements
                continue
            if result.status == pq.ExecStatus.PIPELINE_SYNC:
                return
            if result.status == pq.ExecStatus.FATAL_ERROR:
                raise error_from_result(result)
            yield result
        raise psycopg.OperationalError("the connection is lost")

    def _wait(self, events: int) -> None:
        self._socket.register(self._server.socket, events)
        self._socket.poll()
        self._server.consume_input()

    def _rows(self, result: PGresult) -> Sequence[Any]:
        if not result.ntuples:
            return ()
        self._adapter.set_pgresult(result)
        return self._adapter.load_rows(0, result.ntuples, tuple)
