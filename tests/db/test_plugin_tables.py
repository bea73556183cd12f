"""An installed plugin's tables. They stay out of `Base.metadata` here, which other tests compare with migrations."""

import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime
from itertools import pairwise

import pytest
from sqlalchemy import BigInteger, Boolean, Column, Index, MetaData, Table, Text, false, insert, inspect, text

from prowbot.db.autogenerate import write_migration
from prowbot.db.base import SERIAL, UtcDateTime
from prowbot.db.migrate import UnknownRevision, is_current, migrate
from prowbot.db.plugin_schemas import PluginSchema
from prowbot.db.transfer import transfer
from prowbot.engine.repos.rows import move_rows
from prowbot.model.errors import BrokenPlugin
from tests.db.contents import contents, opened
from tests.harness.databases import on_both_databases

ROW = {"repo": "acme/widget", "number": 1 << 40, "at": datetime(2030, 1, 2, tzinfo=UTC)}


def notes(*more):
    return Table(
        "qa_notes",
        MetaData(),
        Column("id", SERIAL, primary_key=True),
        Column("repo", Text, nullable=False),
        Column("number", BigInteger, nullable=False),
        Column("at", UtcDateTime),
        Column("passed", Boolean, server_default=false()),
        Column("state", Text, server_default="new"),
        Index("qa_notes_by_item", "repo", "number"),
        *more,
    )


@pytest.fixture
def schema(tmp_path, monkeypatch):
    """Of a plugin whose first migration is written."""
    (tmp_path / "100% code" / "acme_qa").mkdir(parents=True)
    (tmp_path / "100% code" / "acme_qa" / "__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path / "100% code")
    schema = PluginSchema("qa", "acme_qa:migrations", (notes(),))
    write_migration(schema, "Add notes")
    yield schema
    del sys.modules["acme_qa"]


def fill(database, schema):
    migrate(database, [schema])
    with database.transaction() as connection:
        connection.execute(insert(schema.tables[0]), ROW)


def add_migration(schema, statement):
    code = f"from alembic import op\nrevision, down_revision = '0002', '0001'\ndef upgrade(): op.execute({statement!r})"
    (schema.folder / "0002.py").write_text(code)


@on_both_databases
def test_a_new_column_stops_the_start_until_its_migration_is_written(database, schema):
    fill(database, schema)
    assert write_migration(schema, "Nothing") is None
    newer = replace(schema, tables=(notes(Column("tester", Text)),))
    with pytest.raises(BrokenPlugin, match=r"no migration for the column `qa_notes.tester`: `prowbot db revision qa`"):
        migrate(database, [newer])

    assert write_migration(newer, "Add the tester").name == "0002_add_the_tester.py"
    with database.transaction() as connection:
        assert not is_current(connection, [newer])
    migrate(database, [newer])

    with database.transaction() as connection:
        assert is_current(connection, [newer])
        assert connection.execute(text("SELECT repo, tester FROM qa_notes")).all() == [("acme/widget", None)]


def test_a_table_without_any_migration_stops_the_start(database):
    with pytest.raises(BrokenPlugin, match=r"no migration for the table `qa_notes`: give the Plugin migrations="):
        migrate(database, [PluginSchema("qa", None, (notes(),))])


def test_tables_of_a_newer_version_of_the_plugin_stop_the_start(database, schema):
    add_migration(schema, "SELECT 1")
    migrate(database, [schema])
    (schema.folder / "0002.py").unlink()

    with pytest.raises(UnknownRevision, match=r"plugin qa are at revision 0002.*install a newer version"):
        migrate(database, [schema])


@on_both_databases
@pytest.mark.parametrize(
    ("statement", "message"),
    [("DROP TABLE absent", "plugin qa failed"), ("CREATE TABLE notes (x TEXT)", "must start with `qa_`")],
)
def test_a_bad_migration_of_a_plugin_undoes_ours_too(database_url, schema, statement, message):
    add_migration(schema, statement)

    with opened(database_url) as database:
        with pytest.raises(BrokenPlugin, match=message):
            migrate(database, [schema])

        assert inspect(database.engine).get_table_names() == []


@pytest.mark.parametrize("is_installed", [True, False])
def test_tables_and_revisions_go_to_postgresql_and_back(
    database, database_url, postgres, schema, tmp_path, is_installed
):
    fill(database, schema)
    add_migration(schema, "UPDATE qa_notes SET state = 'migrated'")  # which a copy must not apply
    urls = [database_url, postgres.new_database(), f"sqlite:///{tmp_path}/back.db"]

    for old, new in pairwise(urls):
        with opened(old) as source, opened(new) as target:
            assert transfer(source, target, [schema] if is_installed else []).rows["qa_notes"] == 1
        assert contents(new) == contents(database_url)

    for url in urls[1:]:
        with opened(url) as copy:
            fill(copy, schema)
            assert [index["name"] for index in inspect(copy.engine).get_indexes("qa_notes")] == ["qa_notes_by_item"]
        rows = [(row["id"], row["passed"], row["state"]) for row in contents(url)["qa_notes"]]
        assert rows == [(1, False, "migrated"), (2, False, "new")]


def test_a_copy_names_the_tables_that_it_leaves_out(database, postgres):
    with database.transaction() as connection:
        connection.execute(text("CREATE TABLE invoices (amount INTEGER)"))

    with opened(postgres.new_database()) as target:
        assert transfer(database, target).left_out == ["invoices"]


@on_both_databases
def test_rows_of_an_uninstalled_plugin_follow_a_rename(database, database_url, schema):
    fill(database, schema)

    with database.transaction() as connection:
        move_rows(connection, "acme/widget", "acme/gadget")

    assert [row["repo"] for row in contents(database_url)["qa_notes"]] == ["acme/gadget"]


@pytest.mark.parametrize(
    ("table", "message"),
    [("notes", "the name of the table `notes` must start with `qa_`"), ("qa_notes", "declared as `Mapped[Serial]`")],
)
def test_a_badly_declared_table_is_refused_with_its_package_named(tmp_path, table, message):
    (tmp_path / "acme_qa-1.dist-info").mkdir()
    (tmp_path / "acme_qa-1.dist-info/METADATA").write_text("Name: acme-qa\nVersion: 1\n")
    (tmp_path / "acme_qa-1.dist-info/entry_points.txt").write_text("[prowbot.plugins]\nqa = acme_qa:plugin\n")
    (tmp_path / "acme_qa.py").write_text(f"""
from sqlalchemy.orm import Mapped, mapped_column
from prowbot.api import Plugin, Record
plugin = Plugin("qa", "")
class Note(Record):
    __tablename__ = "{table}"
    id: Mapped[int] = mapped_column(primary_key=True)
""")

    command = [sys.executable, "-m", "prowbot", "db", "revision", "qa"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert result.returncode == 1
    assert "of the package acme-qa cannot be used" in result.stderr
    assert message in result.stderr
