"""Which repositories are private. A payload can make one private, but only a read of GitHub makes it public again."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial

from sqlalchemy import Connection, bindparam, select, update

from prowbot.db.prepared import Prepared
from prowbot.db.statements import insert_new
from prowbot.db.tables import ItemRow, RepoRow
from prowbot.engine.services import Services
from prowbot.model.errors import Refused

_IS_PRIVATE = Prepared(select(RepoRow.__table__.c.private).where(RepoRow.name == bindparam("name")))


def ask_private(connection: Connection, repo: str) -> Callable[[], bool | None]:
    return _IS_PRIVATE.send(connection, {"name": repo}).scalar


def note_payload(connection: Connection, repo: str, private: bool, now: datetime, is_change: bool) -> None:
    """A payload may be days old, so one that says "public" of a private repository only calls for a read."""
    if insert_new(connection, RepoRow, {"name": repo, "private": private, "checked_at": now}):
        return
    row = update(RepoRow).where(RepoRow.name == repo)
    if not private:
        connection.execute(row.where(RepoRow.private, RepoRow.checked_at.is_not(None)).values(checked_at=None))
    else:
        # The time of a change is kept even if we thought so already: it outdates a read that is under way.
        connection.execute((row if is_change else row.where(~RepoRow.private)).values(private=True, checked_at=now))


def note_items(connection: Connection) -> None:
    """Repositories that we have items of, and no word on, are private until they are read."""
    for repo in set(connection.scalars(select(ItemRow.repo).distinct())) - set(
        connection.scalars(select(RepoRow.name))
    ):
        insert_new(connection, RepoRow, {"name": repo, "private": True, "checked_at": None})


async def survey(services: Services, owner: str, known: Collection[str], named: Collection[str]) -> None:
    """Reads an owner's repositories: those that we know, that the config names, or that it serves."""
    started = services.clock.now()
    spelling = {name.lower(): name for name in known}
    wanted = {*spelling, *named}
    found: dict[str, tuple[str, bool]] = {}
    with suppress(Refused):  # a person's account is no organisation
        listed = await services.github.reader(owner).visibility.of_org()
        found = {each[0].lower(): each for each in listed}
    for name in sorted(wanted - found.keys()):
        with suppress(Refused):
            spelled, private = await services.github.reader(name).visibility.of_repo()
            found[name] = (spelled if spelled.lower() == name else name, private)

    verdicts = {name: found[name.lower()][1] if name.lower() in found else True for name in known}
    for name, (spelled, private) in found.items():
        if name not in spelling and (name in wanted or services.config.serves(name)):
            verdicts[spelled] = private
    await services.database.write(partial(_record, verdicts=verdicts, read_at=started))


def _record(connection: Connection, verdicts: Mapping[str, bool], read_at: datetime) -> None:
    is_older = RepoRow.checked_at.is_(None) | (RepoRow.checked_at < read_at)
    for name, private in sorted(verdicts.items()):
        if not insert_new(connection, RepoRow, {"name": name, "private": private, "checked_at": read_at}):
            row = update(RepoRow).where(RepoRow.name == name, is_older)
            connection.execute(row.values(private=private, checked_at=read_at))
