"""Browser sessions, and one-time links that sign in as the operator. The database holds only digests of tokens."""

import hashlib
import secrets
from datetime import datetime, timedelta
from functools import partial
from urllib.parse import urlencode

from sqlalchemy import Connection, delete, insert, select, update
from sqlalchemy.orm import Mapped, mapped_column

from prowbot.db.base import Base
from prowbot.db.database import Database

COOKIE = "prowbot_session"
LIFETIME = timedelta(days=7)

LINK_PATH = "/login/link"
LINK_LIFETIME = timedelta(hours=1)
_FOR_SET_UP = "setup."  # the prefix of set-up links' tokens; other tokens never contain a dot


class SessionRow(Base):
    __tablename__ = "sessions"

    digest: Mapped[str] = mapped_column(primary_key=True)
    login: Mapped[str | None]  # None for the operator
    csrf: Mapped[str]
    expires_at: Mapped[datetime]
    account_id: Mapped[int | None]
    login_checked_at: Mapped[datetime | None]


def digest_of(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def start_session(connection: Connection, login: str | None, now: datetime, account_id: int | None = None) -> str:
    """Create a session, and return the token for its cookie."""
    token = secrets.token_urlsafe(32)
    row = {"digest": digest_of(token), "login": login, "csrf": secrets.token_urlsafe(32), "expires_at": now + LIFETIME}
    connection.execute(delete(SessionRow).where(SessionRow.expires_at <= now))
    connection.execute(insert(SessionRow), row | {"account_id": account_id, "login_checked_at": now})
    return token


def end_session(connection: Connection, token: str) -> None:
    connection.execute(delete(SessionRow).where(SessionRow.digest == digest_of(token)))


def update_login(connection: Connection, account_id: int, login: str | None, now: datetime) -> None:
    """Give an account's sessions its present login, or end them if the account is deleted."""
    of_account = SessionRow.account_id == account_id
    if login:
        connection.execute(update(SessionRow).where(of_account).values(login=login, login_checked_at=now))
    else:
        connection.execute(delete(SessionRow).where(of_account))


def find_session(connection: Connection, token: str, now: datetime) -> SessionRow | None:
    """Return a token's unexpired session. A login without an account id is rejected, as logins can be reassigned."""
    query = select(SessionRow).where(SessionRow.digest == digest_of(token), SessionRow.expires_at > now)
    row = connection.execute(query).first()
    return SessionRow(**row._asdict()) if row and (row.login is None or row.account_id) else None


class LinkRow(Base):
    """An unused one-time link. Links are in the database, so that every replica honours them."""

    __tablename__ = "admin_links"

    digest: Mapped[str] = mapped_column(primary_key=True)
    expires_at: Mapped[datetime]


async def setup_link(database: Database, now: datetime, public_url: str) -> str:
    """Create a link to /setup. It may be logged, because it stops working once the bot has credentials."""
    return await database.write(partial(make_link, now=now, public_url=public_url, next="/setup", prefix=_FOR_SET_UP))


async def admin_link(database: Database, now: datetime, public_url: str, next: str = "/") -> str:
    return await database.write(partial(make_link, now=now, public_url=public_url, next=next))


def make_link(connection: Connection, now: datetime, public_url: str, next: str = "/", prefix: str = "") -> str:
    token = prefix + secrets.token_urlsafe(32)
    connection.execute(delete(LinkRow).where(LinkRow.expires_at <= now))
    connection.execute(insert(LinkRow), {"digest": digest_of(token), "expires_at": now + LINK_LIFETIME})
    query = {"token": token} if next == "/" else {"token": token, "next": next}
    return f"{public_url}{LINK_PATH}?{urlencode(query, safe='/')}"


def use_link(connection: Connection, token: str, now: datetime, is_set_up: bool) -> bool:
    """Use up a one-time link, and return whether it was valid."""
    if is_set_up and token.startswith(_FOR_SET_UP):
        return False
    spend = delete(LinkRow).where(LinkRow.digest == digest_of(token), LinkRow.expires_at > now)
    return connection.execute(spend).rowcount == 1
