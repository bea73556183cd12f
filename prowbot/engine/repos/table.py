"""Reads and adds rows of the table `repos`, which gives each repository's id, current name and former names.

All other tables are keyed by name. A repository that was deleted, or whose name another has taken and that GitHub no
longer shows, is "retired": its rows are kept under `NAME~ID`.

A webhook can mark a repository as private, but only a read marks it as public again.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, exists, func, select, update

from prowbot.db.statements import insert_new
from prowbot.db.tables import ItemRow, RepoRow
from prowbot.model.repos import FormerName, RepoIdentity, is_retired, owner_of, retired_name
from prowbot.model.stored import from_json

FormerNames = tuple[FormerName, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredRepo:
    """A row of the table `repos`."""

    name: str
    id: int | None  # None for rows from before ids were stored, until GitHub has been asked
    owner_id: int | None
    private: bool
    former_names: FormerNames  # oldest first

    @property
    def was_transferred(self) -> bool:
        return any(former.owner_id != self.owner_id for former in self.former_names)


def load_repo(connection: Connection, name: str) -> StoredRepo | None:
    """Return the repository that has this name, in any letter case."""
    found = load_repos(connection, func.lower(RepoRow.name) == name.lower())
    return min(found, key=lambda repo: (repo.name != name, repo.id is None), default=None)


def load_repo_by_id(connection: Connection, id: int) -> StoredRepo | None:
    return next(iter(load_repos(connection, RepoRow.github_id == id)), None)


def load_repos(connection: Connection, *conditions: ColumnElement[bool]) -> list[StoredRepo]:
    return [_stored_repo(row) for row in connection.execute(select(RepoRow).where(*conditions))]


def ids_by_name(connection: Connection) -> dict[str, int | None]:
    return {row.name: row.github_id for row in connection.execute(select(RepoRow.name, RepoRow.github_id))}


def register_repo(connection: Connection, repo: RepoIdentity, now: datetime) -> str:
    """Return the name under which this repository's rows are stored, and add the repository if it is new.

    If another stored repository has the name, the new one is stored as `NAME~ID` until `follow_name` has asked GitHub.
    """
    while not (known := load_repo_by_id(connection, repo.id)):  # another process may be inserting it too
        row = {"name": repo.name, "private": repo.private, "checked_at": now}
        holder = load_repo(connection, repo.name)
        if holder and holder.id:
            row |= {"name": retired_name(repo.name, repo.id), "private": True}
        elif holder:
            return repo.name
        elif connection.scalar(select(exists().where(ItemRow.repo == repo.name))):
            insert_new(connection, RepoRow, row)  # without the id: the items may be an earlier repository's
            return repo.name
        insert_new(connection, RepoRow, row | {"github_id": repo.id, "owner_id": repo.owner_id})
    return known.name


def renames(connection: Connection) -> dict[str, str]:
    """Map the former names of repositories and owners, in lower case, to their current names.

    A former name that has since passed to another repository or owner is listed as `NAME~ID`.
    """
    moved = load_repos(connection, RepoRow.former_names != "[]")
    if not moved:
        return {}

    history = []
    formers = [(former, repo) for repo in moved for former in repo.former_names]
    for former, repo in sorted(formers, key=lambda each: (each[0].left_at, each[1].id or 0)):
        history.append((former.name.lower(), repo.name, repo.id))
        if former.owner_id == repo.owner_id and not is_retired(repo.name):
            history.append((owner_of(former.name).lower(), owner_of(repo.name), repo.owner_id))

    last_holders = {old: new for old, new, _ in history}
    names = [name.lower() for name in connection.scalars(select(RepoRow.name)) if not is_retired(name)]
    taken = {*names, *map(owner_of, names)}
    return {
        retired_name(old, id) if old in taken or last_holders[old] != new else old: new
        for old, new, id in history
        if old != new.lower() and not is_retired(new)
    }


def record_visibility_from_webhook(
    connection: Connection, repo: str, private: bool, now: datetime, is_change: bool
) -> None:
    """Record a webhook's visibility. It may be days old, so a change to public only marks the row for a fresh read."""
    if insert_new(connection, RepoRow, {"name": repo, "private": private, "checked_at": now}):
        return
    row = update(RepoRow).where(RepoRow.name == repo)
    if not private:
        connection.execute(row.where(RepoRow.private, RepoRow.checked_at.is_not(None)).values(checked_at=None))
    else:
        # Store the time even if the row was private already, so that a read that began earlier cannot overwrite it.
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


def _stored_repo(row: Row[Any]) -> StoredRepo:
    return StoredRepo(
        name=row.name,
        id=row.github_id,
        owner_id=row.owner_id,
        private=row.private,
        former_names=from_json(row.former_names, FormerNames),
    )
