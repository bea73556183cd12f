import asyncio
import threading

import pytest
from sqlalchemy import text

from prowbot.db.postgresql import connect_args, end_abandoned_transactions
from prowbot.db.statements import lock
from prowbot.model.errors import Unavailable


@pytest.fixture
def database_kind():
    return "postgresql"


async def test_the_loser_of_a_deadlock_runs_again(database):
    both_hold_one, attempts = threading.Barrier(2, timeout=20), []

    def locking(first, second):
        def work(connection):
            attempts.append(first)
            lock(connection, [first])
            if attempts.count(first) == 1:
                both_hold_one.wait()
            lock(connection, [second])
            return first

        return database.write(work)

    assert await asyncio.gather(locking("a", "b"), locking("b", "a")) == ["a", "b"]
    assert len(attempts) >= 3


async def test_a_frozen_replicas_transaction_does_not_keep_its_lane(database, monkeypatch):
    monkeypatch.setattr("prowbot.db.postgresql.SILENCE_SECONDS", 0.5)
    end_abandoned_transactions(database.engine)

    async def freeze():
        with database.transaction() as frozen:
            lock(frozen, ["lane"])
            await asyncio.wait_for(database.write(lambda connection: lock(connection, ["lane"])), 20)

    with pytest.raises(Unavailable):
        await freeze()


async def test_a_connection_notices_a_server_that_has_vanished(database):
    given = await database.read(lambda connection: connection.connection.dbapi_connection.info.get_parameters())

    assert (given["tcp_user_timeout"], given["keepalives_idle"]) == ("10000", "5")
    assert "connect_timeout" not in connect_args("postgresql://127.0.0.1/bot?connect_timeout=30")


async def test_the_servers_default_isolation_does_not_count(database):
    name = database.engine.url.database
    stricter = text(f"ALTER DATABASE {name} SET default_transaction_isolation = 'repeatable read'")
    await database.write(lambda connection: connection.execute(stricter))
    database.engine.dispose()

    assert await database.read(lambda db: db.scalar(text("SHOW transaction_isolation"))) == "read committed"
