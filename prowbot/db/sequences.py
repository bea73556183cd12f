"""Reads and sets a table's id sequence. A copy must keep it: leases and reply keys rely on ids never being reused."""

from sqlalchemy import Connection, Table, func, select, text


def highest_id(connection: Connection, table: Table) -> int:
    """Return the highest id that the table has ever given out, even if that row was deleted."""
    column = table.autoincrement_column
    if column is None:
        return 0
    if connection.dialect.name == "postgresql":
        counter = connection.scalar(
            text("SELECT pg_sequence_last_value(CAST(pg_get_serial_sequence(:table, :column) AS regclass))"),
            {"table": table.name, "column": column.name},
        )
    else:
        counter = connection.scalar(text("SELECT seq FROM sqlite_sequence WHERE name = :table"), {"table": table.name})
    return max(counter or 0, connection.scalar(select(func.max(column))) or 0)


def continue_after(connection: Connection, table: Table, highest: int) -> None:
    """Make the table's next id greater than `highest`."""
    column = table.autoincrement_column
    if column is None or not highest:
        return
    values = {"table": table.name, "column": column.name, "highest": highest}
    if connection.dialect.name == "postgresql":
        connection.execute(text("SELECT setval(pg_get_serial_sequence(:table, :column), :highest)"), values)
    else:
        connection.execute(text("DELETE FROM sqlite_sequence WHERE name = :table"), values)
        connection.execute(text("INSERT INTO sqlite_sequence (name, seq) VALUES (:table, :highest)"), values)
