"""Statements that every event runs. SQLAlchemy compiles each once, and the driver runs it, in a fifth of the time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ClauseElement, Connection, Dialect, exc
from sqlalchemy.sql.compiler import SQLCompiler

Convert = Callable[[Any], Any] | None
Values = Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class _Compiled:
    sql: str
    constants: Values
    parameters: Sequence[tuple[str, Convert]]
    is_positional: bool
    results: Sequence[Convert]


class Prepared:
    """It takes no parameter that expands to a list, and fills in no column's default."""

    def __init__(self, statement: ClauseElement) -> None:
        self._statement = statement
        self._compiled: dict[tuple[str, ...], _Compiled] = {}

    def rows(self, connection: Connection, values: Values) -> list[tuple[Any, ...]]:
        converters, rows, _ = self._run(connection, values)
        return [
            tuple([convert(value) if convert else value for convert, value in zip(converters, row, strict=True)])
            for row in rows
        ]

    def scalar(self, connection: Connection, values: Values) -> Any:
        rows = self.rows(connection, values)
        return rows[0][0] if rows else None

    def run(self, connection: Connection, values: Values) -> int:
        """How many rows it changed."""
        return self._run(connection, values)[2]

    def _run(self, connection: Connection, values: Values) -> tuple[Sequence[Convert], Sequence[Any], int]:
        dialect = connection.dialect
        key = (dialect.name, *values)
        compiled = self._compiled.get(key) or self._compiled.setdefault(key, self._compile(dialect, list(values)))
        given = {**compiled.constants, **values}
        bound = [convert(given[name]) if convert else given[name] for name, convert in compiled.parameters]
        names = (name for name, _ in compiled.parameters)
        try:
            cursor = connection.connection.cursor()
            cursor.execute(compiled.sql, bound if compiled.is_positional else dict(zip(names, bound, strict=True)))
            return compiled.results, cursor.fetchall() if cursor.description else (), cursor.rowcount
        except dialect.loaded_dbapi.Error as error:
            raise exc.DBAPIError.instance(compiled.sql, None, error, dialect.loaded_dbapi.Error) from error

    def _compile(self, dialect: Dialect, names: list[str]) -> _Compiled:
        compiled = self._statement.compile(dialect=dialect, column_keys=names)
        assert isinstance(compiled, SQLCompiler)
        binds = {name: bind for bind, name in compiled.bind_names.items()}
        columns = getattr(self._statement, "exported_columns", ())
        return _Compiled(
            sql=compiled.string,
            constants={name: bind.value for name, bind in binds.items() if not bind.required},
            parameters=[
                (name, binds[name].type.dialect_impl(dialect).bind_processor(dialect))
                for name in compiled.positiontup or binds
            ],
            is_positional=bool(compiled.positional),
            results=[column.type.dialect_impl(dialect).result_processor(dialect, None) for column in columns],
        )
