"""Reads people's access, memberships and teams. Where GitHub cannot tell, the answer is no."""

from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlencode

from pydantic import BaseModel

from prowbot.github.messages import GRAPHQL, Request, Response, dig, path
from prowbot.github.payloads import Lowered, User, id_of
from prowbot.github.session import ReaderTopic, RepoSession, read_all
from prowbot.model.accounts import Collaborators
from prowbot.model.errors import Forbidden, Gone, Moved


class _Permission(BaseModel):
    permission: str  # "maintain" shows here as "write", and "triage" as "read"
    user: User | None = None


@dataclass(frozen=True, slots=True)
class Access:
    """An account's rights in a repository."""

    can_write: bool = False
    is_admin: bool = False
    account_id: int | None = None


class _Membership(BaseModel):
    state: str


class _Team(BaseModel):
    id: int | None = None
    name: str
    slug: Lowered


class People:
    def __init__(self, session: RepoSession) -> None:
        self._session = session
        self._org = ("orgs", session.owner)
        self._repo = ("repos", *session.repo.split("/"))

    async def is_collaborator(self, login: str) -> bool:
        response = await self._find(*self._repo, "collaborators", login)
        return response is not None and response.status == 204

    async def collaborators(self) -> Collaborators:
        users = await read_all(self._session, User, self._session.path("collaborators"))
        return Collaborators({user.id: user.login for user in users if user.id})

    async def access(self, login: str) -> Access:
        """Return a login's rights. A login without an account has no rights and no id."""
        if not (response := await self._find(*self._repo, "collaborators", login, "permission")):
            return Access()
        found = response.read(_Permission)
        return Access(found.permission in ("admin", "write"), found.permission == "admin", id_of(found.user))

    async def login_of(self, account_id: int) -> str | None:
        """Return an account's present login, or None once it is deleted ("Get a user using their ID")."""
        response = await self._find("user", str(account_id))
        return response.read(User).login if response else None

    async def is_member(self, login: str) -> bool:
        """Check membership of the repository's organisation. A personal repository's one member is its owner."""
        return login.lower() == self._session.owner.lower() or await self.is_member_of(self._session.owner, login)

    async def is_member_of(self, org: str, login: str) -> bool:
        """Check membership of any organisation. Where the bot is not a member, only public members count."""
        if inside := await self._session.of_installation(org):
            with suppress(Forbidden):  # the installation may lack the right to read members
                return await People(inside).is_member_of(org, login)

        try:
            response = await self._find("orgs", org, "members", login)
        except Moved:  # GitHub sends outsiders to the public list ("Check organization membership for a user")
            response = await self._find("orgs", org, "public_members", login)
        return response is not None and response.status == 204

    async def in_team(self, slug: str, login: str) -> bool:
        """Check membership of a team. A pending invitation does not count."""
        response = await self._find(*self._org, "teams", slug, "memberships", login)
        return response is not None and response.read(_Membership).state == "active"

    async def team_slug(self, display_name: str) -> str | None:
        return next((team.slug for team in await self._teams() if team.name.lower() == display_name.lower()), None)

    async def team_names(self) -> frozenset[str]:
        """List the organisation's teams, each as "org/slug"."""
        return frozenset(f"{self._session.owner.lower()}/{team.slug}" for team in await self._teams())

    async def numbered_team_slug(self, id: int) -> str | None:
        return next((team.slug for team in await self._teams() if team.id == id), None)

    async def is_busy(self, login: str) -> bool:
        """Return whether the person's profile status says "busy". Only GraphQL gives this."""
        query = "query($login: String!) { user(login: $login) { status { indicatesLimitedAvailability } } }"
        response = await self._session.send(Request("POST", GRAPHQL, {"query": query, "variables": {"login": login}}))
        return dig(response.data, "data", "user", "status", "indicatesLimitedAvailability") is True

    async def _teams(self) -> list[_Team]:
        try:
            return await read_all(self._session, _Team, path(*self._org, "teams"))
        except Gone:  # a personal repository
            return []

    async def _find(self, *segments: str) -> Response | None:
        """Get a path. Return None for a 404, which is how these routes answer "no"."""
        try:
            return await self._session.send(Request("GET", path(*segments), revalidate=True))
        except Moved:
            raise
        except Gone:
            return None


class _Users(BaseModel):
    items: list[User]


class Search(ReaderTopic):
    """GitHub's search, which has a small rate limit of its own and an index that lags."""

    async def login_with(self, email: str) -> str | None:
        """Return the login whose profile shows this address, or None unless there is exactly one."""
        if email.split() != [email] or ":" in email:  # it would be read as more search terms
            return None
        found = await self._session.get(_Users, f"/search/users?{urlencode({'q': f'{email} in:email'})}")
        return found.items[0].login if len(found.items) == 1 else None
