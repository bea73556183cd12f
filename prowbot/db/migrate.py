"""Brings a database up to the schema of this program."""

from pathlib import Path

from sqlalchemy import Connection, inspect, text

from prowbot.db.database import Database
from prowbot.db.statements import lock

REVISION = "0005"

# A wheel has the migrations inside the package. In a checkout, and so in an editable install, they lie beside it.
_PACKAGE = Path(__file__).parents[1]
SCRIPTS = (_PACKAGE if (_PACKAGE / "migrations/env.py").exists() else _PACKAGE.parent) / "migrations"


class UnknownRevision(Exception):
    pass


def migrate(database: Database) -> None:
    """All or nothing, and once only when several processes start together."""
    with database.transaction() as connection:
        lock(connection, ["migrations"])
        if known_revision(connection) != REVISION:
            upgrade(connection, REVISION)


def known_revision(connection: Connection) -> str | None:
    """None if the database has no schema yet. One that is newer than this program is refused."""
    if not inspect(connection).has_table("alembic_version"):
        return None
    current: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    if current and current > REVISION:
        raise UnknownRevision(
            f"the database is at revision {current} and this prowbot knows only {REVISION}: run a newer prowbot"
        )
    return current


def upgrade(connection: Connection, revision: str) -> None:
    # Imported here so that an ordinary restart does not wait for it.
    from alembic import command, config

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(SCRIPTS).replace("%", "%%"))
    command.upgrade(settings, revision)
