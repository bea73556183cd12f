"""Which tables belong to an installed plugin, where its migrations are, and which tables a removed plugin has left."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Protocol

from sqlalchemy import Connection, Table, inspect

from prowbot.db.base import Base
from prowbot.model.errors import BrokenPlugin

VERSION_TABLE = "alembic_version"  # a plugin's is named `alembic_version_PLUGIN`


class _Plugin(Protocol):
    name: str
    migrations: str | None
    package: str | None


@dataclass(frozen=True, slots=True)
class PluginSchema:
    """An installed plugin's tables, and the migrations that create them."""

    plugin: str
    migrations: str | None  # "package:folder"
    tables: tuple[Table, ...]

    @property
    def prefix(self) -> str:
        return table_prefix(self.plugin)

    @property
    def version_table(self) -> str:
        return f"{VERSION_TABLE}_{self.prefix}"

    @property
    def folder(self) -> Path:
        package, _, folder = (self.migrations or "").partition(":")
        return Path(str(files(package)), folder)

    def owns(self, table: str) -> bool:
        return has_prefix(table, self.prefix)

    def check_tables(self, connection: Connection) -> None:
        """Raise `BrokenPlugin` if the database lacks a table or a column that the plugin declares."""
        for table in self.tables:
            if missing := _missing_part(connection, table):
                remedy = f"`prowbot db revision {self.plugin}` writes one"
                if not self.migrations:
                    remedy = f'give the Plugin migrations="PACKAGE:FOLDER", and {remedy}'
                raise BrokenPlugin(f"the plugin {self.plugin} has no migration for {missing}: {remedy}")


def schemas_of(plugins: Iterable[_Plugin]) -> list[PluginSchema]:
    """Return a schema for each plugin but the built-ins, whose tables prowbot's own migrations create."""
    installed = [plugin for plugin in plugins if plugin.package]
    prefixes = [table_prefix(plugin.name) for plugin in installed]
    tables = [model.__table__ for model in plugin_models()]

    def tables_of(plugin: _Plugin) -> tuple[Table, ...]:
        return tuple(table for table in tables if _longest_prefix(table.name, prefixes) == table_prefix(plugin.name))

    return [PluginSchema(plugin.name, plugin.migrations, tables_of(plugin)) for plugin in installed]


def plugin_models() -> list[type[Base]]:
    """Return the table classes that packages other than prowbot have declared."""
    models = [mapper.class_ for mapper in Base.registry.mappers if not mapper.class_.__module__.startswith("prowbot.")]
    return sorted(models, key=lambda model: model.__table__.name)


def plugin_tables_among(names: Collection[str]) -> list[str]:
    """Return the names of plugins' tables. Version tables show which plugins have been installed, now or earlier."""
    version_tables = [name for name in names if name.startswith(f"{VERSION_TABLE}_")]
    prefixes = [name.removeprefix(f"{VERSION_TABLE}_") for name in version_tables]
    return [name for name in names if name in version_tables or _longest_prefix(name, prefixes)]


def table_prefix(plugin: str) -> str:
    return plugin.replace("-", "_")


def has_prefix(table: str, prefix: str) -> bool:
    return f"{table}_".startswith(f"{prefix}_")


def _longest_prefix(table: str, prefixes: Sequence[str]) -> str | None:
    return max((prefix for prefix in prefixes if has_prefix(table, prefix)), key=len, default=None)


def _missing_part(connection: Connection, table: Table) -> str | None:
    inspector = inspect(connection)
    if not inspector.has_table(table.name):
        return f"the table `{table.name}`"
    present = {column["name"] for column in inspector.get_columns(table.name)}
    return next((f"the column `{table.name}.{each.name}`" for each in table.c if each.name not in present), None)
