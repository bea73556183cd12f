"""Opens a database for a command that must change nothing, such as `prowbot simulate`."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from sqlalchemy import Engine, QueuePool, create_engine

from prowbot.db.base import Base
from prowbot.db.database import Database, T, Work, open_database
from prowbot.db.migrate import is_current
from prowbot.db.plugin_schemas import PluginSchema
from prowbot.db.sqlite import BUSY_SECONDS, Sqlite


class ReadOnly(Database):
    async def write(self, work: Work[T], indexed: bool = False) -> T:
        raise RuntimeError("this database was opened for reading only")


@contextmanager
def open_read_only(url: str, schemas: Sequence[PluginSchema] = ()) -> Iterator[Database | None]:
    """Yield a read-only database, or None if there is none or it needs migrating. Raise if it is too new."""
    with closing(open_database(url)) as usual:  # this does not connect yet
        if not isinstance(usual, Sqlite):
            engine: Engine = usual.engine.execution_options(postgresql_readonly=True)
        elif (path := usual.path).exists():
            engine = create_engine("sqlite://", creator=lambda: _connect(path), poolclass=QueuePool)
        else:
            yield None
            return
        with closing(ReadOnly(engine)) as database:
            with database.transaction(writing=False) as connection:
                is_usable = is_current(connection, schemas)
            yield database if is_usable else None


@contextmanager
def empty_database() -> Iterator[Database]:
    """Yield a temporary database with all tables and no rows."""
    with TemporaryDirectory() as folder, closing(open_database(f"sqlite:///{quote(folder)}/empty.db")) as database:
        with database.transaction() as connection:
            Base.metadata.create_all(connection)
        yield database


def _connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=BUSY_SECONDS, check_same_thread=False)
