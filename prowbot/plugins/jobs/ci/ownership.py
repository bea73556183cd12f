"""Decides whether a repository that has changed hands may have the secrets that the config gives to its name."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from prowbot.config import Config
from prowbot.db.tables import RepoRow
from prowbot.engine.repos.repos import KnownRepo, load_repos
from prowbot.github import Reader
from prowbot.model.errors import Refused
from prowbot.model.repos import RepoIdentity, is_retired, owner_of
from prowbot.plugins.jobs.ci.secrets import SECRETS


@dataclass(frozen=True, slots=True)
class Wait:
    """Why a repository's secrets wait, and what the operator can do. Both are Markdown."""

    repo: str
    cause: str
    remedy: str
    is_transfer: bool


def moved_repos(connection: Connection) -> list[KnownRepo]:
    """List the repositories that have ever lost a name."""
    return load_repos(connection, RepoRow.former_names != "[]")


def inherited_names(repo: KnownRepo, moved: Sequence[KnownRepo]) -> set[str]:
    """Find the repository's names, present and former, that another repository had before it. In lower case."""
    left_at = {former.name.lower(): former.left_at for former in repo.former_names}
    return {
        name
        for other in moved
        for former in other.former_names
        if other.name != repo.name
        and ((name := former.name.lower()) == repo.name.lower() or (name in left_at and former.left_at < left_at[name]))
    }


def wait_of(config: Config, repo: KnownRepo, moved: Sequence[KnownRepo]) -> Wait | None:
    other_owners = {former.name.lower() for former in repo.former_names if former.owner_id != repo.owner_id}
    if outdated := sorted(
        {each.old for each in config.renamed if each.old.lower() in other_owners and each.new == repo.name}
    ):
        cause = f"`{outdated[0]}` was transferred, and is now `{repo.name}`"
        return Wait(repo.name, cause, "If you trust its new owner, put the new name in the config.", is_transfer=True)

    if repo.id and config.options(SECRETS, repo.name).repository_id == repo.id:
        return None
    remedy = f"If you trust it, add `secrets: {{{repo.name}: {{repository_id: {repo.id}}}}}` to `prowbot.yaml`."
    if repo.was_transferred and not config.serves(owner_of(repo.name)):
        return Wait(
            repo.name, f"`{repo.name}` was transferred to an owner that is not served", remedy, is_transfer=True
        )
    if inherited_names(repo, moved) or _has_inherited_owner(repo, moved):
        return Wait(repo.name, f"`{repo.name}` has taken a name that belonged to another", remedy, is_transfer=False)
    return None


def all_waits(connection: Connection, config: Config) -> list[Wait]:
    if not (moved := moved_repos(connection)):
        return []
    repos = [repo for repo in load_repos(connection) if not is_retired(repo.name)]
    return [wait for repo in sorted(repos, key=lambda repo: repo.name) if (wait := wait_of(config, repo, moved))]


def outdated_names(config: Config) -> dict[tuple[str, str], str]:
    """Say where the config still has each old name, by that name and today's."""
    places = defaultdict(list)
    for each in config.renamed:
        places[each.old, each.new].append(f"{each.file}:{each.line}")
    return {names: ", ".join(dict.fromkeys(found)) for names, found in places.items()}


async def look_up(github: Reader, name: str) -> RepoIdentity | None:
    """Ask GitHub where a name leads now. None if it shows us no such repository."""
    try:
        return await github.visibility.identity(name)
    except Refused:
        return None


def has_changed_hands(name: str, known: KnownRepo | None, found: RepoIdentity) -> bool:
    """Whether a name leads to another repository or owner than our records say. Its webhook may have been lost."""
    if known and known.id and known.owner_id:
        return (found.id, found.owner_id) != (known.id, known.owner_id)
    return owner_of(found.name).lower() != owner_of(name).lower()


def _has_inherited_owner(repo: KnownRepo, moved: Sequence[KnownRepo]) -> bool:
    """Whether its owner has taken the login of another, whose entries in the config then cover it."""
    login = owner_of(repo.name).lower()
    owners = {
        former.owner_id for other in moved for former in other.former_names if owner_of(former.name).lower() == login
    }
    return bool(owners - {repo.owner_id, None})
