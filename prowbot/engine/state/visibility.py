"""Records which repositories are private. A webhook can make one private, but only a read makes it public again."""

from datetime import datetime

from sqlalchemy import ColumnElement, Connection, select, update

from prowbot.db.statements import insert_new
from prowbot.db.tables import ItemRow, RepoRow


def record_visibility_from_webhook(
    connection: Connection, repo: str, private: bool, now: datetime, is_change: bool
) -> None:
    """Record what a webhook shows. It may be days old, so "public" for a private repository only asks for a read."""
    if insert_new(connection, RepoRow, {"name": repo, "private": private, "checked_at": now}):
        return
    row = update(RepoRow).where(RepoRow.name == repo)
    if not private:
        connection.execute(row.where(RepoRow.private, RepoRow.checked_at.is_not(None)).values(checked_at=None))
    else:
        # The time of a change is stored even if the row was private already, as it outdates a read that is under way.
        connection.execute((row if is_change else row.where(~RepoRow.private)).values(private=True, checked_at=now))


def register_repos_of_items(connection: Connection) -> None:
    """Add a row for each repository that has items and no row. It counts as private until it is read."""
    with_items = set(connection.scalars(select(ItemRow.repo).distinct()))
    for repo in with_items - set(connection.scalars(select(RepoRow.name))):
        insert_new(connection, RepoRow, {"name": repo, "private": True, "checked_at": None})


def record_visibility_from_read(
    connection: Connection, which: ColumnElement[bool], private: bool, read_at: datetime
) -> None:
    """Record what a read has shown, unless a webhook has said otherwise since the read began."""
    is_older = RepoRow.checked_at.is_(None) | (RepoRow.checked_at < read_at)
    connection.execute(update(RepoRow).where(which, is_older).values(private=private, checked_at=read_at))
