"""Decides whether a repository that has changed hands may have the secrets that the config gives to its name."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from prowbot.api import Config, Reader, Refused
from prowbot.config.renames import Renamed
from prowbot.config.scopes import scopes_of
from prowbot.db.tables import RepoRow
from prowbot.engine.repos.table import StoredRepo, load_repo, load_repos
from prowbot.model.markdown import code
from prowbot.model.repos import RepoIdentity, is_retired, owner_of
from prowbot.plugins.jobs.runs.secrets import SECRETS


@dataclass(frozen=True, slots=True)
class SecretsWait:
    """Why a repository's secrets are withheld until the config changes, and what the operator can do, in Markdown."""

    repo: str
    cause: str
    remedy: str
    is_transfer: bool
    stops_merges: bool = False

    @property
    def text(self) -> str:
        return f"{self.cause}, so its {'merges and secrets' if self.stops_merges else 'secrets'} wait"


def moved_repos(connection: Connection) -> list[StoredRepo]:
    """List the repositories that have ever been renamed or transferred."""
    return load_repos(connection, RepoRow.former_names != "[]")


def inherited_names(repo: StoredRepo, moved: Sequence[StoredRepo]) -> set[str]:
    """Find the repository's names, present and former, that another repository had before it. In lower case."""
    left_at = {former.name.lower(): former.left_at for former in repo.former_names}
    return {
        name
        for other in moved
        for former in other.former_names
        if other.name != repo.name
        and ((name := former.name.lower()) == repo.name.lower() or (name in left_at and former.left_at < left_at[name]))
    }


def lines_left_behind(config: Config, repo: str) -> list[Renamed]:
    """List the config's lines that applied to this repository until another took its former name.

    The operator confirms that such lines are meant for the other repository by giving its `repository_id`.
    """
    return [
        line
        for lost in config.lost_names
        for line in lost.lines
        if line.new.lower() in scopes_of(repo)
        and config.as_written.options(SECRETS, line.old).repository_id in (None, lost.id)
    ]


def secrets_wait_of(config: Config, repo: StoredRepo, moved: Sequence[StoredRepo]) -> SecretsWait | None:
    """Say why a repository's secrets are withheld, or return None if they are not."""
    if lines := lines_left_behind(config, repo.name):
        old, new = lines[0].old, lines[0].new
        cause = f"`{repo.name}` has lost the config under `{old}` to the new holder of that name"
        remedy = f"Change the name to `{new}` in {code(_file_lines(line for line in lines if line.old == old))}."
        if "/" in old:
            remedy += f" If that config is meant for the new `{old}`, give its `repository_id` under `secrets`."
        return SecretsWait(repo.name, cause, remedy, is_transfer=repo.was_transferred, stops_merges=True)

    other_owners = {former.name.lower() for former in repo.former_names if former.owner_id != repo.owner_id}
    if outdated := {each.old for each in config.renamed if each.old.lower() in other_owners and each.new == repo.name}:
        cause = f"`{min(outdated)}` was transferred, and is now `{repo.name}`"
        remedy = "If you trust its new owner, put the new name in the config."
        return SecretsWait(repo.name, cause, remedy, is_transfer=True)

    if repo.id and config.options(SECRETS, repo.name).repository_id == repo.id:
        return None
    remedy = f"If you trust it, add `secrets: {{{repo.name}: {{repository_id: {repo.id}}}}}` to `prowbot.yaml`."
    if repo.was_transferred and not config.serves(owner_of(repo.name)):
        cause = f"`{repo.name}` was transferred to an owner that is not served"
        return SecretsWait(repo.name, cause, remedy, is_transfer=True)
    if inherited_names(repo, moved) or _has_inherited_owner(repo, moved):
        cause = f"`{repo.name}` has taken a name that belonged to another"
        return SecretsWait(repo.name, cause, remedy, is_transfer=False)
    return None


def load_secrets_wait(connection: Connection, config: Config, name: str) -> SecretsWait | None:
    repo = load_repo(connection, name)
    return secrets_wait_of(config, repo, moved_repos(connection)) if repo else None


def all_secrets_waits(connection: Connection, config: Config) -> list[SecretsWait]:
    if not (moved := moved_repos(connection)):
        return []
    repos = [repo for repo in load_repos(connection) if not is_retired(repo.name)]
    return [
        wait for repo in sorted(repos, key=lambda repo: repo.name) if (wait := secrets_wait_of(config, repo, moved))
    ]


def outdated_names(config: Config) -> dict[tuple[str, str], str]:
    """Map each (old name, new name) to the config lines that still use the old name."""
    lines = defaultdict(list)
    for line in config.renamed:
        lines[line.old, line.new].append(line)
    return {names: _file_lines(found) for names, found in lines.items()}


def _file_lines(lines: Iterable[Renamed]) -> str:
    return ", ".join(dict.fromkeys(f"{line.file}:{line.line}" for line in lines))


async def look_up_repo(github: Reader, name: str) -> RepoIdentity | None:
    """Ask GitHub which repository has a name now. Return None if the bot can see no such repository."""
    try:
        return await github.repository.identity(name)
    except Refused:
        return None


def has_changed_hands(name: str, known: StoredRepo | None, found: RepoIdentity) -> bool:
    """Return whether a name leads to another repository or owner than the stored one, as after a lost webhook."""
    if known and known.id and known.owner_id:
        return (found.id, found.owner_id) != (known.id, known.owner_id)
    return owner_of(found.name).lower() != owner_of(name).lower()


def _has_inherited_owner(repo: StoredRepo, moved: Sequence[StoredRepo]) -> bool:
    """Return whether the owner has taken another account's login, whose config entries would then apply."""
    login = owner_of(repo.name).lower()
    former_names = (former for other in moved for former in other.former_names)
    owners = {former.owner_id for former in former_names if owner_of(former.name).lower() == login}
    return bool(owners - {repo.owner_id, None})
