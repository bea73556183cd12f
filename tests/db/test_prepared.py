import asyncio
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest
from sqlalchemy import bindparam, exc, insert, select, update

from prowbot.db.prepared import Prepared
from prowbot.db.records import load_records, save_record
from prowbot.db.tables import SecretRow
from prowbot.model.items import ItemRef
from prowbot.plugins.backports.cherrypicker.picks import Pick, RequestSource, Stage
from tests.harness.databases import on_both_databases, rows

ADD = Prepared(insert(SecretRow.__table__))
FIND = Prepared(select(SecretRow.__table__.c.value).where(SecretRow.name == bindparam("name")))


def adding(name):
    return lambda connection: ADD.run(connection, {"name": name, "value": "100%s ?"})


@on_both_databases
@pytest.mark.parametrize("indexed", [False, True])
async def test_every_type_of_column_comes_back_as_sqlalchemy_would_give_it(database, indexed):
    at = datetime(2030, 1, 2, 3, 4, 5, 6, UTC)
    pick = Pick(branch="b", stage=Stage.QUEUED, way=RequestSource.LABEL, requester=None, chain=["ä"], decided_at=at)

    await database.write(lambda connection: save_record(connection, pick, ItemRef("a/b", 2**40)), indexed)
    loaded = await database.read(lambda connection: load_records(connection, Pick, ItemRef("a/b", 2**40)), indexed)

    assert loaded == [pick] == [Pick(**row._asdict()) for row in rows(database, Pick)]


@on_both_databases
async def test_one_brief_write_that_fails_spares_the_others_and_quotes_no_value(database):
    results = await asyncio.gather(
        *(database.write(adding(name), indexed=True) for name in "aab"), return_exceptions=True
    )

    (failure,) = [result for result in results if result != 1]
    assert isinstance(failure, exc.IntegrityError)
    assert "100%" not in str(failure)
    assert await database.read(lambda connection: FIND.scalar(connection, {"name": "b"}), indexed=True) == "100%s ?"


@on_both_databases
async def test_statements_run_in_their_order_whether_or_not_anyone_waits_for_them(database):
    def work(connection):
        before = FIND.send(connection, {"name": "a"})
        ADD.send(connection, {"name": "a", "value": "first"})
        connection.execute(update(SecretRow).values(value=SecretRow.value + " $1 second"))
        return before, FIND.send(connection, {"name": "a"})

    before, after = await database.write(work, indexed=True)

    assert (before.scalar(), after.scalar()) == (None, "first $1 second")


@on_both_databases
async def test_a_statement_that_nobody_waits_for_still_fails_its_transaction(database):
    def work(connection):
        for name in "aba":
            ADD.send(connection, {"name": name, "value": ""})

    with pytest.raises(exc.IntegrityError):
        await database.write(work, indexed=True)

    assert rows(database, SecretRow) == []


@on_both_databases
async def test_more_than_a_socket_holds_goes_both_ways_in_one_trip(database):
    large = "é" * (3 << 20)

    def work(connection):
        ADD.send(connection, {"name": "a", "value": large})
        found = FIND.send(connection, {"name": "a"})
        ADD.send(connection, {"name": "b", "value": large})
        return found

    assert (await database.write(work, indexed=True)).scalar() == large


@pytest.mark.parametrize("database_kind", ["sqlite"])
async def test_a_brief_write_waits_for_another_process_without_stopping_the_event_loop(database):
    await database.write(adding("first"), indexed=True)
    with closing(sqlite3.connect(database.engine.url.database)) as other:
        other.execute("BEGIN IMMEDIATE")
        write = asyncio.create_task(database.write(adding("second"), indexed=True))
        for _ in range(5):
            await asyncio.sleep(0)
        assert await database.read(lambda connection: FIND.scalar(connection, {"name": "second"}), indexed=True) is None
        other.rollback()

    assert await write == 1
