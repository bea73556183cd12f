"""Signed-in browsers. The database holds only a digest of each cookie."""

import hashlib
import secrets
from datetime import datetime, timedelta

from sqlalchemy import Connection, delete, insert, select
from sqlalchemy.orm import Mapped, mapped_column

from prowbot.db.base import Base

COOKIE = "prowbot_session"
LIFETIME = timedelta(days=7)


class SessionRow(Base):
    __tablename__ = "sessions"

    digest: Mapped[str] = mapped_column(primary_key=True)
    login: Mapped[str | None]  # None for the operator
    csrf: Mapped[str]
    expires_at: Mapped[datetime]


def digest_of(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def start_session(connection: Connection, login: str | None, now: datetime) -> str:
    """Returns the value for the cookie."""
    token = secrets.token_urlsafe(32)
    row = {"digest": digest_of(token), "login": login, "csrf": secrets.token_urlsafe(32), "expires_at": now + LIFETIME}
    connection.execute(delete(SessionRow).where(SessionRow.expires_at <= now))
    connection.execute(insert(SessionRow), row)
    return token


def end_session(connection: Connection, token: str) -> None:
    connection.execute(delete(SessionRow).where(SessionRow.digest == digest_of(token)))


def find_session(connection: Connection, token: str, now: datetime) -> SessionRow | None:
    query = select(SessionRow).where(SessionRow.digest == digest_of(token), SessionRow.expires_at > now)
    row = connection.execute(query).first()
    return SessionRow(**row._asdict()) if row else None
