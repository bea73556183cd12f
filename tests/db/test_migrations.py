import importlib
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import event, inspect, text

from prowbot.config.settings import Settings
from prowbot.db.base import Base
from prowbot.db.database import open_database
from prowbot.db.migrate import REVISION, SCRIPTS, UnknownRevision, migrate
from tests.harness.databases import on_both_databases


def opened(url):
    return closing(open_database(Settings.of(database_url=url).database))


@on_both_databases
def test_the_migrations_build_what_the_models_declare(database):
    importlib.import_module("prowbot.app")  # and with it the plugins' tables

    with database.transaction() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_the_revision_that_we_expect_is_the_newest():
    assert ScriptDirectory(str(SCRIPTS)).get_heads() == [REVISION]


@on_both_databases
def test_servers_that_start_together_migrate_once(database_url):
    together = threading.Barrier(6)

    def start(_):
        statements = []
        with opened(database_url) as database:
            event.listen(database.engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
            together.wait(60)
            migrate(database)
        return any("CREATE TABLE" in statement for statement in statements)

    with ThreadPoolExecutor(together.parties) as threads:
        assert sum(threads.map(start, range(together.parties))) == 1


def test_a_new_sqlite_file_that_another_server_is_writing_to_is_waited_for(tmp_path, monkeypatch):
    path = tmp_path / "prowbot.db"
    with closing(sqlite3.connect(path)) as other, opened(f"sqlite:///{path}") as database:
        other.execute("BEGIN IMMEDIATE")
        monkeypatch.setattr("prowbot.db.sqlite.time.sleep", lambda _: other.rollback())

        migrate(database)

        assert other.execute("SELECT version_num FROM alembic_version").fetchall() == [(REVISION,)]


@on_both_databases
def test_a_migration_that_fails_leaves_nothing_behind(database_url):
    with opened(database_url) as database:
        with database.transaction() as connection:
            connection.execute(text("CREATE TABLE timers (theirs TEXT)"))

        with pytest.raises(Exception, match="already exists"):
            migrate(database)

        assert inspect(database.engine).get_table_names() == ["timers"]


@on_both_databases
def test_a_database_from_a_newer_release_is_refused(database):
    with database.transaction() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))

    with pytest.raises(UnknownRevision, match=r"9999.*run a newer prowbot"):
        migrate(database)
