"""Opens the server's database for commands that run beside the server."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from prowbot.cli.failures import exit_on_error

if TYPE_CHECKING:
    from sqlalchemy import Connection


@contextmanager
def transaction() -> "Iterator[Connection]":
    from prowbot.config.settings import SettingsError, load_settings
    from prowbot.db.database import open_database
    from prowbot.db.migrate import migrate
    from prowbot.db.sqlite import Sqlite

    with exit_on_error():
        settings = load_settings()
        with closing(open_database(settings.database)) as database:
            path = database.engine.url.database
            if isinstance(database, Sqlite) and not Path(path or "").exists():
                raise SettingsError(
                    f"there is no database at {path}: set PROWBOT_DATA_DIR or PROWBOT_DATABASE_URL as for the server"
                )
            migrate(database)
            with database.transaction() as connection:
                yield connection
