"""Lists an owner's repositories on GitHub, and stores their ids, names and visibility."""

from collections.abc import Collection
from contextlib import suppress

from sqlalchemy import Connection

from prowbot.db.tables import RepoRow
from prowbot.engine.repos.renaming import follow_name
from prowbot.engine.repos.repos import load_repos, note_repo
from prowbot.engine.services import Services
from prowbot.engine.state.visibility import note_read
from prowbot.model.errors import Refused
from prowbot.model.repos import RepoIdentity, is_retired


async def survey(services: Services, owner: str, known: Collection[str], named: Collection[str]) -> None:
    """Store the name and visibility of an owner's repositories that are stored already, or that the config covers.

    `known` has stored names, and `named` has names from the config in lower case.
    """
    started = services.clock.now()
    wanted = {*(name.lower() for name in known), *named}
    found = await _read(services, owner, wanted)
    relevant = {name: repo for name, repo in found.items() if name in wanted or services.config.serves(name)}

    stored = {repo.name.lower(): repo for repo in await services.database.read(load_repos)}
    for name, repo in relevant.items():
        was = stored.get(name)
        if was and (was.name, was.id) != (repo.name, repo.id):
            await follow_name(services, was.name, was.id)
        elif not was and name != repo.name.lower():
            await follow_name(services, name)

    def record(connection: Connection) -> None:
        for repo in sorted(relevant.values(), key=lambda repo: repo.name):
            if not is_retired(note_repo(connection, repo, started)):
                note_read(connection, RepoRow.github_id == repo.id, repo.private, started)
        note_read(connection, RepoRow.name.in_([name for name in known if name.lower() not in found]), True, started)

    await services.database.write(record)


async def _read(services: Services, owner: str, wanted: set[str]) -> dict[str, RepoIdentity]:
    """Return the repository that each name leads to, by the name in lower case."""
    found = {}
    with suppress(Refused):  # a person's account is no organisation
        found = {repo.name.lower(): repo for repo in await services.github.reader(owner).visibility.of_org()}
    for name in sorted(wanted - found.keys()):
        with suppress(Refused):
            found[name] = await services.github.reader(name).visibility.identity()
    return found
