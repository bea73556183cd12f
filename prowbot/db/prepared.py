"""Precompiled statements that every event runs. They go straight to the driver, in a fifth of the usual time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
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


@dataclass(slots=True)
class StatementResult:
    """A statement's rows and row count. They can be read after the transaction has ended."""

    _result: Callable[[], tuple[Sequence[Any], int]]
    _converters: Sequence[Convert]

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        for row in self._result()[0]:
            cells = zip(self._converters, row, strict=True)
            yield tuple([convert(value) if convert else value for convert, value in cells])

    def scalar(self) -> Any:
        return next((row[0] for row in self), None)

    def changed(self) -> int:
        return self._result()[1]


class Prepared:
    """A statement that is compiled once, without support for expanding parameters (IN) or column defaults."""

    def __init__(self, statement: ClauseElement) -> None:
        self._statement = statement
        self._compiled: dict[tuple[str, ...], _Compiled] = {}

    def send(self, connection: Connection, values: Values) -> StatementResult:
        """Execute the statement. In a PostgreSQL pipeline it is queued, so an error is raised by a later read."""
        dialect = connection.dialect
        key = (dialect.paramstyle, *values)
        compiled = self._compiled.get(key) or self._compiled.setdefault(key, self._compile(dialect, list(values)))
        given = {**compiled.constants, **values}
        bound = [convert(given[name]) if convert else given[name] for name, convert in compiled.parameters]
        if pipeline := connection.get_execution_options().get("pipeline"):
            return StatementResult(pipeline.add(compiled.sql, bound).result, compiled.results)

        names = (name for name, _ in compiled.parameters)
        try:
            cursor = connection.connection.cursor()
            cursor.execute(compiled.sql, bound if compiled.is_positional else dict(zip(names, bound, strict=True)))
            result = cursor.fetchall() if cursor.description else (), cursor.rowcount
        except dialect.loaded_dbapi.Error as error:
            raise exc.DBAPIError.instance(compiled.sql, None, error, dialect.loaded_dbapi.Error) from error
        return StatementResult(lambda: result, compiled.results)

    def rows(self, connection: Connection, values: Values) -> list[tuple[Any, ...]]:
        return list(self.send(connection, values))

    def scalar(self, connection: Connection, values: Values) -> Any:
        return self.send(connection, values).scalar()

    def run(self, connection: Connection, values: Values) -> int:
        """Execute the statement, and return how many rows it changed."""
        return self.send(connection, values).changed()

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
