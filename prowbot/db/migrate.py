"""Brings a database up to the schema of this program."""

from sqlalchemy import inspect, text

from prowbot.db.database import Database
from prowbot.db.statements import lock

REVISION = "0002"
SCRIPTS = "prowbot:migrations"


class UnknownRevision(Exception):
    pass


def migrate(database: Database) -> None:
    """All or nothing, and once only when several processes start together."""
    with database.transaction() as connection:
        lock(connection, ["migrations"])
        current = None
        if inspect(connection).has_table("alembic_version"):
            current = connection.scalar(text("SELECT version_num FROM alembic_version"))
        if current == REVISION:
            return
        if current and current > REVISION:
            raise UnknownRevision(
                f"the database is at revision {current} and this prowbot knows only {REVISION}: run a newer prowbot"
            )

        # Imported here so that an ordinary restart does not wait for it.
        from alembic import command, config

        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", SCRIPTS)
        command.upgrade(settings, REVISION)
