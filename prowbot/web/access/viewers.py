"""Works out who is asking and what they may see. Where it cannot tell, they see less."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial

from aiohttp import web
from sqlalchemy import Connection, select

from prowbot.config import names_repo
from prowbot.dashboard import PageRequest, Viewer
from prowbot.dashboard.options import DASHBOARD, DECK
from prowbot.db.tables import CacheRow, RepoRow
from prowbot.engine.plugin.facts import collaborators_key, repo_key
from prowbot.engine.repos.renaming import follow_name
from prowbot.engine.repos.table import FormerNames
from prowbot.engine.services import Services
from prowbot.engine.state.visibility import register_repos_of_items
from prowbot.formats.problems import Problem
from prowbot.model.accounts import Collaborators
from prowbot.model.clock import Clock
from prowbot.model.repos import RepoMoved
from prowbot.model.stored import from_json
from prowbot.model.webhooks import RepoPart
from prowbot.web.access.lookups import Lookup, Lookups, VisibilityRefresher, is_identified, is_known_public
from prowbot.web.access.sessions import COOKIE, SessionRow, find_session, note_login

RIGHTS_AGE = timedelta(minutes=10)  # from half of this, a copy is read again in the background
NEVER = datetime.min.replace(tzinfo=UTC)

_NAMES = re.compile(r"(?<![\w-])(?=([\w-]+/[\w.-]+))")  # overlapping, as in jobs/ORG/REPO/unit.yaml
_VEILED = Problem("…", None, "This is about a repository that you may not see.")


@dataclass(frozen=True, slots=True)
class _Records:
    session: SessionRow | None
    repos: Sequence[RepoRow]
    rights: Mapping[str, bool]  # by cache key, where the copy is young enough to believe
    fresh: frozenset[str]  # the keys that need no new read


class Authenticator:
    def __init__(self, clock: Clock) -> None:
        self._lookups = Lookups(clock)
        self._surveys = VisibilityRefresher()
        self._has_seen_items = False

    async def admit(self, services: Services, request: web.Request) -> Viewer:
        """Usually one visit to the database, and none to GitHub."""
        if not self._has_seen_items:
            await services.database.write(register_repos_of_items)
            self._has_seen_items = True

        load = partial(_load, services=services, token=request.cookies.get(COOKIE, ""))
        records = await services.database.read(load)
        place = request.match_info
        asked_for = f"{place['org']}/{place['name']}" if "org" in place and "name" in place else ""
        if await self._lookups.make(self._surveys.due(services, records.repos, asked_for)):
            records = await services.database.read(load)
        if await self._lookups.make(list(_login_due(services, records))):
            records = await services.database.read(load)
        if await self._lookups.make(list(_rights_due(services, records))):
            records = await services.database.read(load)
        return _viewer(services, records)

    async def close(self) -> None:
        await self._lookups.close()


def _team_keys(services: Services, session: SessionRow) -> dict[str, str]:
    """The admin teams by cache key. The keys lie among the collaborators', so the same webhooks outdate them."""
    admins = services.config.options(DASHBOARD, "*").admins
    teams = [] if session.login in admins else [team for team in admins if "/" in team]
    return {f"{repo_key(team, RepoPart.COLLABORATORS)} team has {session.account_id}": team for team in teams}


def _load(connection: Connection, services: Services, token: str) -> _Records:
    now = services.clock.now()
    session = find_session(connection, token, now) if token else None
    repos = [RepoRow(**row._asdict()) for row in connection.execute(select(RepoRow))]
    if not (session and session.login):
        return _Records(session, repos, {}, frozenset())

    teams = _team_keys(services, session)
    keys = [*teams, *(collaborators_key(repo.name) for repo in repos if repo.private)]
    copies = connection.execute(select(CacheRow).where(CacheRow.key.in_(keys), CacheRow.read_at > now - RIGHTS_AGE))
    listed = f'"{session.account_id}":'.encode()  # a key of `Collaborators.logins`, which spares parsing each list
    rights, fresh = {}, set()
    for copy in copies:
        rights[copy.key] = copy.value == b"true" if copy.key in teams else listed in copy.value
        if copy.read_at > now - RIGHTS_AGE / 2:
            fresh.add(copy.key)
    return _Records(session, repos, rights, frozenset(fresh))


def _login_age(session: SessionRow, now: datetime) -> timedelta:
    return now - (session.login_checked_at or NEVER)


def _login_due(services: Services, records: _Records) -> Iterator[Lookup]:
    """The config and teams name people by login, so a session must not keep one that its account has given up."""
    session, now = records.session, services.clock.now()
    if not (session and (id := session.account_id)) or _login_age(session, now) <= RIGHTS_AGE / 2:
        return

    # An App must ask as one of its installations.
    places = [team.partition("/")[0] for team in _team_keys(services, session).values()]
    places += [repo.name for repo in sorted(records.repos, key=lambda repo: repo.checked_at or NEVER, reverse=True)]

    async def read() -> None:
        login = await services.github.reader(places[0]).people.login_of(id)
        await services.database.write(partial(note_login, account_id=id, login=login, now=now))

    if places:
        yield Lookup(f"login of {id}", read, is_urgent=_login_age(session, now) > RIGHTS_AGE)


def _rights_due(services: Services, records: _Records) -> Iterator[Lookup]:
    if not (records.session and (login := records.session.login)):
        return
    is_login_recent = _login_age(records.session, services.clock.now()) <= RIGHTS_AGE
    for key, team in _team_keys(services, records.session).items():
        if is_login_recent and key not in records.fresh:  # GitHub answers for whoever holds the login now
            org, _, slug = team.partition("/")
            in_team = partial(services.github.reader(org).people.in_team, slug, login)
            yield Lookup(key, partial(services.cache.fresh, key, bool, in_team), key not in records.rights)
    for repo in records.repos:
        if repo.private and is_identified(repo) and (key := collaborators_key(repo.name)) not in records.fresh:
            readers = partial(_readers_of, services, repo)
            yield Lookup(key, partial(services.cache.fresh, key, Collaborators, readers), key not in records.rights)


async def _readers_of(services: Services, repo: RepoRow) -> Collaborators:
    """Read who may see a private repository, and make sure that they are not the people of a namesake."""
    github = services.github.reader(repo.name)
    readers = await github.people.collaborators()
    if (await github.visibility.identity()).id != repo.github_id:
        await follow_name(services, repo.name, repo.github_id)
        raise RepoMoved(f"{repo.name} has passed to another repository")
    return readers


def _is_hidden(repo: RepoRow, hidden: Sequence[str]) -> bool:
    """A former name hides it too, as this process may not have read the config again since the rename."""
    formers = {former.name.lower() for former in from_json(repo.former_names, FormerNames)} if hidden else set()
    return names_repo(hidden, repo.name) or bool(formers and formers & {name.lower() for name in hidden})


def _viewer(services: Services, records: _Records) -> Viewer:
    session = records.session
    login, csrf = (session.login, session.csrf) if session else (None, "")
    if session and login is None:
        return Viewer(is_operator=True, is_admin=True, csrf=csrf, repos=frozenset(repo.name for repo in records.repos))

    is_admin = session is not None and (
        login in services.config.options(DASHBOARD, "*").admins
        or any(map(records.rights.get, _team_keys(services, session)))
    )
    hidden = () if is_admin else services.config.options(DECK, "*").hidden_repos
    now = services.clock.now()
    readable = [
        repo
        for repo in records.repos
        if is_known_public(repo, now) or (is_identified(repo) and records.rights.get(collaborators_key(repo.name)))
    ]
    repos = frozenset(repo.name for repo in readable if not _is_hidden(repo, hidden))
    return Viewer(
        login=login,
        account_id=session.account_id if session else None,
        is_login_stale=session is not None and _login_age(session, now) > RIGHTS_AGE,
        is_admin=is_admin,
        csrf=csrf,
        repos=repos,
    )


@dataclass(frozen=True, slots=True)
class Redactor:
    hidden: frozenset[str]  # in lower case

    @classmethod
    async def of(cls, request: PageRequest) -> "Redactor":
        """A repository that only the config has heard of counts as private."""
        if request.viewer.is_operator:
            return cls(frozenset())
        known = await request.query(lambda connection: connection.scalars(select(RepoRow.name)).all())
        names = {name.lower() for name in (*known, *request.config.scopes) if "/" in name}
        return cls(frozenset(names - {name.lower() for name in request.viewer.repos}))

    def covers(self, text: object) -> bool:
        names = _NAMES.findall(str(text).lower())
        return any(each in self.hidden for name in names for each in (name, name.rpartition(".")[0]))

    def problems(self, problems: Sequence[Problem]) -> list[Problem]:
        return [_VEILED if self.covers(problem) else problem for problem in problems]

    def options(self, value: object) -> object:
        """Goes by the words alone, so it also holds for an option that nobody has marked as naming repositories."""
        if isinstance(value, dict):
            return {key: self.options(each) for key, each in value.items() if not self.covers(key)}
        if isinstance(value, list):
            return [self.options(each) for each in value]
        return "…" if self.covers(value) else value
