"""Copies every row into an empty database, of either kind, at the revision that the source has."""

from collections import Counter
from dataclasses import dataclass, field

from sqlalchemy import JSON, Connection, MetaData, Table, exc, func, inspect, select

from prowbot.db.migrate import upgrade
from prowbot.db.sequences import continue_after, highest_id

ROWS_AT_ONCE = 100  # a row can be a piece of a log
NUL_SIGN = "\N{SYMBOL FOR NULL}"


class CannotCopy(Exception):
    pass


@dataclass(frozen=True, slots=True)
class Copied:
    rows: dict[str, int] = field(default_factory=dict)  # by table
    with_nul: Counter[str] = field(default_factory=Counter)  # by column, the texts that PostgreSQL would have refused


def copy_all(source: Connection, target: Connection, revision: str) -> Copied:
    """The caller's transactions make it consistent, and all or nothing."""
    if inspect(target).get_table_names():
        raise CannotCopy("the target is not empty: it must be a new database, on which no server has been started")
    upgrade(target, revision)

    copied = Copied()
    for table in tables_of(target):
        try:
            original = Table(table.name, MetaData(), autoload_with=source)
            _copy_rows(source, original, target, table, copied)
        except exc.NoSuchTableError:
            raise CannotCopy(f"the source lacks the table {table.name}") from None
        except exc.DBAPIError as error:
            raise CannotCopy(f"table {table.name}: {first_line(error)}") from None
        continue_after(target, table, highest_id(source, original))
        copied.rows[table.name] = verified_count(source, target, table)
    return copied


def tables_of(connection: Connection) -> list[Table]:
    """As the migrations built them, so that none is missed and an older revision can be copied too."""
    metadata = MetaData()
    metadata.reflect(connection)
    return [table for table in metadata.sorted_tables if table.name != "alembic_version"]


def verified_count(source: Connection, target: Connection, table: Table) -> int:
    expected, found = (side.execute(select(func.count()).select_from(table)).scalar_one() for side in (source, target))
    if found != expected:
        raise CannotCopy(f"table {table.name}: {found} of {expected} rows arrived")
    return found


def first_line(error: exc.DBAPIError) -> str:
    """Later lines quote the row, which may be a secret."""
    return str(error.orig).partition("\n")[0]


def _copy_rows(source: Connection, original: Table, target: Connection, table: Table, copied: Copied) -> None:
    for column in table.columns:
        if isinstance(column.type, JSON):
            column.type.none_as_null = bool(column.nullable)

    with source.execute(select(original).execution_options(yield_per=ROWS_AT_ONCE)) as result:
        for batch in result.mappings().partitions(ROWS_AT_ONCE):
            rows = [dict(row) for row in batch]
            if target.dialect.name == "postgresql":
                for row in rows:
                    copied.with_nul.update(f"{table.name}.{name}" for name in _replace_nul(row))
            target.execute(table.insert(), rows)


def _replace_nul(row: dict[str, object]) -> list[str]:
    changed = {
        name: text.replace("\0", NUL_SIGN) for name, text in row.items() if isinstance(text, str) and "\0" in text
    }
    row.update(changed)
    return list(changed)
