import asyncio
import threading
from contextlib import closing

import pytest
from sqlalchemy import func, select, text

from prowbot.db.database import open_database
from prowbot.db.postgresql import connect_args
from prowbot.db.prepared import Prepared
from prowbot.db.statements import append, lock
from prowbot.db.tables import SecretRow
from prowbot.model.errors import Unavailable
from tests.harness.databases import rows

indexed_or_not = pytest.mark.parametrize("indexed", [False, True])


@pytest.fixture
def database_kind():
    return "postgresql"


@indexed_or_not
async def test_the_loser_of_a_deadlock_runs_again(database, indexed):
    both_hold_one, attempts = threading.Barrier(2, timeout=20), []

    def locking(first, second):
        def work(connection):
            attempts.append(first)
            lock(connection, [first])
            if attempts.count(first) == 1:
                connection.execute(text("SELECT 1"))
                both_hold_one.wait()
            lock(connection, [second])
            return first

        return database.write(work, indexed)

    assert await asyncio.gather(locking("a", "b"), locking("b", "a")) == ["a", "b"]
    assert len(attempts) >= 3


async def test_a_frozen_replicas_transaction_does_not_keep_its_lane(database, monkeypatch):
    monkeypatch.setattr("prowbot.db.postgresql.SILENCE_SECONDS", 0.5)
    database.end_abandoned_transactions()

    async def freeze():
        with database.transaction() as frozen:
            lock(frozen, ["lane"])
            await asyncio.wait_for(database.write(lambda connection: lock(connection, ["lane"])), 20)

    with pytest.raises(Unavailable):
        await freeze()


async def test_frozen_indexed_work_does_not_keep_its_lane_either(database, monkeypatch):
    monkeypatch.setattr("prowbot.db.postgresql.SILENCE_SECONDS", 0.2)
    database.end_abandoned_transactions()

    def freeze(frozen):
        lock(frozen, ["lane"])
        frozen.execute(text("SELECT 1"))
        with database.transaction() as another:
            lock(another, ["lane"])

    with pytest.raises(Unavailable):
        await database.write(freeze, indexed=True)


@indexed_or_not
async def test_a_connection_that_the_server_has_ended_is_replaced(database, indexed):
    backend = await database.write(lambda connection: connection.scalar(text("SELECT pg_backend_pid()")), indexed)
    with closing(open_database(database.engine.url.render_as_string())) as admin, admin.transaction() as connection:
        assert connection.scalar(text("SELECT pg_terminate_backend(:pid, 20000)"), {"pid": backend})

    await database.write(lambda connection: append(connection, SecretRow, {"name": "a", "value": "b"}), indexed)

    assert rows(database, SecretRow) == [("a", "b")]


async def test_a_connection_that_is_lost_in_mid_trip_is_an_outage(database):
    def work(connection):
        append(connection, SecretRow, {"name": "a", "value": "b"})
        Prepared(select(func.pg_terminate_backend(func.pg_backend_pid()))).send(connection, {})

    with pytest.raises(Unavailable):
        await database.write(work, indexed=True)

    assert await database.read(lambda connection: connection.scalar(select(SecretRow.name)), indexed=True) is None


@indexed_or_not
async def test_a_connection_notices_a_server_that_has_vanished(database, indexed):
    given = await database.read(lambda db: db.connection.dbapi_connection.info.get_parameters(), indexed)

    assert (given["tcp_user_timeout"], given["keepalives_idle"]) == ("10000", "5")
    assert "connect_timeout" not in connect_args("postgresql://127.0.0.1/bot?connect_timeout=30")


@indexed_or_not
async def test_the_servers_default_isolation_does_not_count(database, indexed):
    name = database.engine.url.database
    stricter = text(f"ALTER DATABASE {name} SET default_transaction_isolation = 'repeatable read'")
    await database.write(lambda connection: connection.execute(stricter))
    database.engine.dispose()

    assert await database.write(lambda db: db.scalar(text("SHOW transaction_isolation")), indexed) == "read committed"


@indexed_or_not
async def test_text_is_text_whatever_encoding_the_server_proposes(database, indexed):
    name = database.engine.url.database
    await database.write(lambda db: db.execute(text(f"ALTER DATABASE {name} SET client_encoding = 'SQL_ASCII'")))
    database.engine.dispose()

    await database.write(lambda connection: append(connection, SecretRow, {"name": "é", "value": "🎉"}), indexed)

    assert rows(database, SecretRow) == [("é", "🎉")]


@indexed_or_not
async def test_a_connection_to_a_standby_is_not_kept(database, indexed):
    """After a failover, the server's name may lead to the standby for a while."""

    def add(connection):
        append(connection, SecretRow, {"name": "a", "value": "b"})

    url = database.engine.url
    with closing(open_database(url.render_as_string())) as admin, admin.engine.connect() as server:
        server.execute(text(f"ALTER DATABASE {url.database} SET default_transaction_read_only = on"))
        server.commit()
        database.engine.dispose()
        with pytest.raises(Unavailable):
            await database.write(add, indexed)
        server.execute(text(f"ALTER DATABASE {url.database} RESET default_transaction_read_only"))
        server.commit()

    await database.write(add, indexed)

    assert rows(database, SecretRow) == [("a", "b")]


@indexed_or_not
async def test_no_two_statements_are_prepared_under_one_name(database, indexed):
    """A pooler that mixes connections up would run the one in place of the other."""

    async def names_given_to(column):
        def work(connection):
            for _ in range(10):
                Prepared(select(column)).rows(connection, {})
            return set(connection.scalars(text("SELECT name FROM pg_prepared_statements")))

        with closing(open_database(database.engine.url.render_as_string())) as replica:
            return await replica.read(work, indexed)

    assert not await names_given_to(SecretRow.name) & await names_given_to(SecretRow.value)
