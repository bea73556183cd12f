"""Writes a plugin's next migration, from the difference between its `Record` classes and its migrations so far."""

from pathlib import Path
from typing import Literal

from alembic import command
from alembic.autogenerate.api import AutogenContext
from alembic.operations.ops import MigrationScript
from alembic.script import Script
from sqlalchemy import DefaultClause, False_, MetaData, True_, create_engine

from prowbot.db.base import Base, UtcDateTime
from prowbot.db.migrate import alembic_config, plugin_revisions, upgrade_plugin
from prowbot.db.plugin_schemas import PluginSchema


def write_migration(schema: PluginSchema, message: str) -> Path | None:
    """Return the new file's path, or None if the migrations already match the tables."""
    declared = MetaData(naming_convention=Base.metadata.naming_convention)
    for table in schema.tables:
        table.to_metadata(declared)
    schema.folder.mkdir(parents=True, exist_ok=True)
    revision = f"{len(plugin_revisions(schema)) + 1:04}"

    with create_engine("sqlite://").begin() as scratch:
        upgrade_plugin(scratch, schema)
        config = alembic_config(
            scratch,
            schema,
            target_metadata=declared,
            render_item=_render_portably,
            process_revision_directives=_drop_empty,
        )
        script = command.revision(config, message, autogenerate=True, rev_id=revision)
    return Path(script.path) if isinstance(script, Script) else None


def _render_portably(kind: str, value: object, _: AutogenContext) -> str | Literal[False]:
    """Render what Alembic would get wrong: prowbot's internal time type, and a boolean default as SQLite's 0 or 1."""
    if isinstance(value, DefaultClause) and isinstance(value.arg, True_ | False_):
        return f"sa.{value.arg}()"
    return "sa.DateTime()" if kind == "type" and isinstance(value, UtcDateTime) else False


def _drop_empty(context: object, revision: object, scripts: list[MigrationScript]) -> None:
    scripts[:] = [script for script in scripts if script.upgrade_ops and not script.upgrade_ops.is_empty()]
