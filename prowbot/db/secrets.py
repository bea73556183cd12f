"""The credentials that set-up has stored, by the names of their settings."""

from collections.abc import Mapping

from sqlalchemy import Connection, select

from prowbot.db.statements import upsert
from prowbot.db.tables import SecretRow


def load_secrets(connection: Connection) -> dict[str, str]:
    return {row.name: row.value for row in connection.execute(select(SecretRow))}


def save_secrets(connection: Connection, secrets: Mapping[str, str]) -> None:
    upsert(connection, SecretRow, [{"name": name, "value": value} for name, value in secrets.items()])
