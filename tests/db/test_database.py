import asyncio
import random
from datetime import UTC, datetime, timedelta, timezone

import pytest
from sqlalchemy import exc, insert, text

from prowbot.config.settings import Settings
from prowbot.db.database import open_database
from prowbot.db.statements import lock
from prowbot.db.tables import CacheRow
from prowbot.model.errors import Unavailable
from tests.harness.databases import on_both_databases, rows

NOON = datetime(2030, 1, 7, 12, tzinfo=UTC)
on_postgresql = pytest.mark.parametrize("database_kind", ["postgresql"])


def adding(key, at=NOON):
    statement = insert(CacheRow).values(key=key, read_at=at, value=b"").returning(CacheRow.key)
    return lambda connection: connection.scalar(statement)


@on_both_databases
@pytest.mark.parametrize("statement", ["SELECT * FROM no_such_table", "INSERT INTO cache (key) VALUES ('half')"])
async def test_a_failing_write_is_undone_and_fails_none_that_share_its_commit(database, statement):
    def failing(connection):
        adding("undone")(connection)
        connection.execute(text(statement))

    works = [adding("before"), failing, adding("after")]
    before, failure, after = await asyncio.gather(*map(database.write, works), return_exceptions=True)

    assert (before, after) == ("before", "after")
    assert isinstance(failure, exc.DBAPIError)
    assert [row.key for row in rows(database, CacheRow)] == ["after", "before"]


@on_both_databases
async def test_an_error_does_not_quote_the_parameters(database):
    query = text("SELECT :words FROM no_such_table")

    with pytest.raises(exc.DBAPIError) as failure:
        await database.read(lambda connection: connection.execute(query, {"words": "private"}))

    assert "private" not in str(failure.value)


@on_both_databases
async def test_text_is_kept_and_times_come_back_in_utc(database):
    await database.write(adding("é🎉", NOON.astimezone(timezone(timedelta(hours=9)))))

    assert rows(database, CacheRow) == [("é🎉", NOON, b"")]


@on_postgresql
async def test_a_key_too_long_for_its_index_is_no_outage(database):
    with pytest.raises(exc.DBAPIError, match="index row"):
        await database.write(adding(random.Random(1).randbytes(9000).hex()))


@on_postgresql
async def test_a_read_only_server_is_an_outage(database):
    def on_a_standby(connection):
        connection.execute(text("SET TRANSACTION READ ONLY"))
        adding("key")(connection)

    with pytest.raises(Unavailable, match="read-only"):
        await database.write(on_a_standby)


@on_postgresql
def test_any_number_of_lanes_can_be_locked_together(database):
    with database.transaction() as connection:
        lock(connection, [f"acme/widget#{number}" for number in range(30_000)])

        assert connection.scalar(text("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'")) == 1024


async def test_a_file_that_is_no_database_is_named_as_the_cause(tmp_path):
    (tmp_path / "prowbot.db").write_text("These are my notes.\n" * 20)
    database = open_database(Settings.of(data_dir=tmp_path).database)

    with pytest.raises(Unavailable, match="not a database"):
        await database.write(adding("key"))
    database.close()
