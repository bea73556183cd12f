"""Remembers since when each repository has been enabled. A missed command from before then is never replayed."""

from collections.abc import Mapping
from datetime import datetime

from sqlalchemy import Connection, select
from sqlalchemy.orm import Mapped, mapped_column

from prowbot.config import Config
from prowbot.config.scopes import scopes_of
from prowbot.db.base import Base
from prowbot.db.statements import lock, upsert


class ServedRow(Base):
    """An organisation or a repository that a config has named. A repository without a row follows its organisation."""

    __tablename__ = "served"

    scope: Mapped[str] = mapped_column(primary_key=True)  # in lower case
    since: Mapped[datetime | None]  # None while it is switched off


def record_served(connection: Connection, config: Config, now: datetime) -> None:
    lock(connection, ["served"])
    known = {row.scope: row.since for row in connection.execute(select(ServedRow))}
    start = now.replace(microsecond=0)  # GitHub's times are whole seconds
    rows = []
    for scope in sorted(config.named_scopes | known.keys()):
        since = (_narrowest(known, scope) or start) if config.plugins_for(scope) else None
        if scope not in known or known[scope] != since:
            rows.append({"scope": scope, "since": since})
    upsert(connection, ServedRow, rows)


def served_since(connection: Connection, repo: str) -> datetime | None:
    rows = connection.execute(select(ServedRow).where(ServedRow.scope.in_(scopes_of(repo))))
    return _narrowest({row.scope: row.since for row in rows}, repo)


def _narrowest(known: Mapping[str, datetime | None], name: str) -> datetime | None:
    return next((known[scope] for scope in reversed(scopes_of(name)) if scope in known), None)
