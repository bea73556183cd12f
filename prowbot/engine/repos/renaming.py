"""Asks GitHub which repository has a name now, and moves the stored rows after a rename, a transfer or a deletion.

A webhook may be days old, so it only triggers the look-up. Only GitHub's current answer moves rows.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

import structlog
from sqlalchemy import Connection, delete, func, insert, update

from prowbot.db.statements import lock
from prowbot.db.tables import RepoRow
from prowbot.engine.events.queued import Reconcile
from prowbot.engine.repos.rows import move_rows
from prowbot.engine.repos.rows_without_id import move_to_new_name, rows_belong_to, set_rows_aside
from prowbot.engine.repos.table import (
    FormerNames,
    StoredRepo,
    load_repo,
    load_repo_by_id,
    load_repos,
    record_visibility_from_read,
    register_repo,
)
from prowbot.engine.services import Services
from prowbot.engine.state.item_state import open_pulls
from prowbot.model.errors import Refused
from prowbot.model.repos import FormerName, RepoIdentity, is_retired, owner_of, retired_name
from prowbot.model.stored import to_json
from prowbot.queue import store

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class _RowsWithoutId:
    """Rows stored without a repository id, under a name that now belongs to the repository `repo_id`."""

    name: str
    repo_id: int
    belongs: bool  # whether the rows can be shown to be that repository's


@dataclass(slots=True)
class _Findings:
    """What GitHub has answered about a name and about the repositories that had it."""

    repos: dict[int, RepoIdentity] = field(default_factory=dict)  # by id; the name's current holder comes last
    lost: list[int] = field(default_factory=list)  # ids to retire
    without_id: list[_RowsWithoutId] = field(default_factory=list)


async def follow_name(services: Services, name: str, id: int | None = None, deleted: bool = False) -> None:
    """Update the stored name of the repository that `name` leads to, and of any repository that had it before.

    `id` is a repository that was last seen under this name. `deleted` means that a webhook has reported its deletion.
    """
    while True:
        known = {repo.name: repo for repo in await services.database.read(load_repos)}
        findings = await _find(services, known, name, id, deleted)
        if _is_already_stored(findings, known) or await _store(services, findings, known):
            return


async def _find(
    services: Services, known: Mapping[str, StoredRepo], name: str, id: int | None, deleted: bool
) -> _Findings:
    """Look up the name's holder, and then by id each stored repository whose name has been taken."""
    holder = None if is_retired(name) else await _read(services, name)
    found = {holder.id: holder} if holder else {}
    findings = _Findings()

    names = {repo.id: repo.name for repo in known.values()}
    wanted = _ids_named(known, name, holder.name if holder else name)
    if id and id in names:
        wanted.append(id)
    for sought in wanted:  # the list grows when a renamed repository has taken the name of yet another
        if sought in found or sought in findings.lost:
            continue
        if repo := await _read(services, names[sought], sought):
            found[sought] = repo
            wanted += _ids_named(known, repo.name)
        elif (deleted and sought == id) or (holder and names[sought].lower() == name.lower()):
            findings.lost.append(sought)
    findings.repos = dict(reversed(found.items()))

    for repo in found.values():
        spellings = {repo.name.lower(), *([name.lower()] if repo is holder else [])}
        for each in sorted({repo.name, *known, *([] if id else [name])}):
            if each.lower() in spellings and (each not in known or known[each].id is None):
                findings.without_id.append(_RowsWithoutId(each, repo.id, await rows_belong_to(services, each, repo)))
    return findings


async def _read(services: Services, name: str, id: int | None = None) -> RepoIdentity | None:
    repository = services.github.reader(owner_of(name) if id else name).repository
    try:
        return await (repository.identity_by_id(id) if id else repository.identity())
    except Refused:
        return None


def _ids_named(known: Mapping[str, StoredRepo], *names: str) -> list[int]:
    wanted = {name.lower() for name in names}
    return [repo.id for repo in known.values() if repo.id and repo.name.lower() in wanted]


def _is_already_stored(findings: _Findings, known: Mapping[str, StoredRepo]) -> bool:
    in_place = all(repo.name in known and known[repo.name].id == repo.id for repo in findings.repos.values())
    return in_place and not (findings.lost or findings.without_id)


async def _store(services: Services, findings: _Findings, known: Mapping[str, StoredRepo]) -> bool:
    """Store the findings. Return False if another task has changed these repositories since `known` was read."""
    ids = {*findings.repos, *findings.lost}
    names = {rows.name.lower() for rows in findings.without_id}
    names |= {repo.name.lower() for repo in findings.repos.values()}

    def concerned(repos: Sequence[StoredRepo]) -> set[tuple[str, int | None]]:
        return {(repo.name, repo.id) for repo in repos if repo.id in ids or repo.name.lower() in names}

    def apply(connection: Connection) -> bool:
        lock(connection, ["repos"])
        if concerned(load_repos(connection)) != before:
            return False
        _apply(connection, findings, services.clock.now())
        return True

    before = concerned([*known.values()])
    return await services.database.write(apply)


def _apply(connection: Connection, findings: _Findings, now: datetime) -> None:
    for lost in load_repos(connection, RepoRow.github_id.in_(findings.lost)):
        _retire(connection, lost, now)

    for repo in findings.repos.values():
        own = load_repo_by_id(connection, repo.id)
        _move_to_current_name(connection, repo, [each for each in findings.without_id if each.repo_id == repo.id], now)

        if own and own.owner_id and own.owner_id == repo.owner_id and owner_of(own.name) != owner_of(repo.name):
            _follow_owner(connection, own.owner_id, owner_of(repo.name), now)


def _move_to_current_name(
    connection: Connection, repo: RepoIdentity, without_id: Sequence[_RowsWithoutId], now: datetime
) -> None:
    """Move all of a repository's rows to its current name, and retire any other repository that is stored there."""
    for other in load_repos(connection, func.lower(RepoRow.name) == repo.name.lower(), RepoRow.github_id != repo.id):
        _retire(connection, other, now)

    own = load_repo_by_id(connection, repo.id)
    formers = list(own.former_names if own else ())
    for rows in without_id:
        if not rows.belongs:
            log.warning(
                "these records may be those of an earlier repository of this name, so they are set aside",
                repo=rows.name,
            )
            set_rows_aside(connection, rows.name, now)
        if rows.name != repo.name:
            move_to_new_name(connection, rows.name, repo.name)
        if rows.name.lower() not in {repo.name.lower(), *(former.name.lower() for former in formers)}:
            is_same_owner = owner_of(rows.name).lower() == owner_of(repo.name).lower()
            formers.append(FormerName(rows.name, repo.owner_id if is_same_owner else None, now))

    if own and own.name != repo.name:
        log.info("a repository has a new name", old=own.name, new=repo.name)
        move_to_new_name(connection, own.name, repo.name)
        if not is_retired(own.name):
            formers.append(FormerName(own.name, own.owner_id, now))
        pulls = open_pulls(connection, repo.name)
        store.enqueue(connection, [Reconcile(ref).queued(background=True) for ref in pulls], now)

    names = [*(rows.name for rows in without_id), *([own.name] if own else [])]
    _save(connection, repo, names, tuple(former for former in formers if former.name != repo.name), now)


def _save(
    connection: Connection, repo: RepoIdentity, replaced: Sequence[str], formers: FormerNames, now: datetime
) -> None:
    """Replace the repository's row. A private one stays private, as a webhook may be newer than the look-up."""
    removal = delete(RepoRow).where(RepoRow.name.in_(replaced)).returning(RepoRow.private)
    was_private = any(connection.scalars(removal).all())
    row = {
        "name": repo.name,
        "github_id": repo.id,
        "owner_id": repo.owner_id,
        "former_names": to_json(formers, FormerNames),
        "private": repo.private or was_private,
        "checked_at": None if was_private and not repo.private else now,
    }
    connection.execute(insert(RepoRow).values(row))


def _retire(connection: Connection, repo: StoredRepo, now: datetime) -> None:
    """Move a repository's rows to `NAME~ID`, which frees its name."""
    if is_retired(repo.name):
        return
    log.info("a repository has lost its name", repo=repo.name, id=repo.id)
    retired = retired_name(repo.name, repo.id)
    move_rows(connection, repo.name, retired)
    formers = to_json((*repo.former_names, FormerName(repo.name, repo.owner_id, now)), FormerNames)
    row = update(RepoRow).where(RepoRow.name == repo.name)
    connection.execute(row.values(name=retired, private=True, former_names=formers))


def _follow_owner(connection: Connection, owner_id: int, owner: str, now: datetime) -> None:
    """Move all the repositories of a renamed owner at once, because the config will be read with the new name."""
    for repo in load_repos(connection, RepoRow.owner_id == owner_id):
        name = f"{owner}/{repo.name.partition('/')[2]}"
        if repo.id and not is_retired(name) and not load_repo(connection, name):
            _move_to_current_name(
                connection, RepoIdentity(id=repo.id, name=name, owner_id=owner_id, private=repo.private), [], now
            )


async def refresh_owner(services: Services, owner: str, known: Collection[str], named: Collection[str]) -> None:
    """Store the name and visibility of an owner's repositories that are stored already, or that the config covers.

    `known` has stored names, and `named` has names from the config in lower case.
    """
    started = services.clock.now()
    wanted = {*(name.lower() for name in known), *named}
    found = await _read_by_name(services, owner, wanted)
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
            if not is_retired(register_repo(connection, repo, started)):
                record_visibility_from_read(connection, RepoRow.github_id == repo.id, repo.private, started)
        record_visibility_from_read(
            connection, RepoRow.name.in_([name for name in known if name.lower() not in found]), True, started
        )

    await services.database.write(record)


async def _read_by_name(services: Services, owner: str, wanted: set[str]) -> dict[str, RepoIdentity]:
    """Return the owner's repositories and those that the wanted names lead to, by name in lower case."""
    found = {}
    with suppress(Refused):  # the owner may be a user, not an organisation
        found = {repo.name.lower(): repo for repo in await services.github.reader(owner).repository.of_org()}
    for name in sorted(wanted - found.keys()):
        if repo := await _read(services, name):
            found[name] = repo
    return found
