"""The bot's credentials, a personal token or a GitHub App's key, and the bearer tokens made from them."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

from pydantic import BaseModel

from prowbot.github.messages import Request, Response, path
from prowbot.github.payloads import Lowered, Time, User, WithId
from prowbot.github.rate_limited_client import BearerToken, RateLimitedClient
from prowbot.model.clock import Clock
from prowbot.model.errors import Refused, Unavailable

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey

REFRESH_EARLY = timedelta(minutes=5)
NOT_INSTALLED_TTL = timedelta(minutes=10)  # before asking again whether an organisation has installed the App
LOOK_UP_SECONDS = 0.5  # how long to wait for another task's look-up of the same installation, which may hang

_NO_CREDENTIALS = (
    "there are no GitHub credentials: "
    "set PROWBOT_GITHUB_TOKEN, or PROWBOT_GITHUB_APP_ID with PROWBOT_GITHUB_PRIVATE_KEY"
)


@dataclass(frozen=True)
class Token:
    """A personal access token. Raises ValueError if it cannot go in a header."""

    value: str = field(repr=False)

    def __post_init__(self) -> None:
        value = self.value.strip()
        if not (value and value.isascii() and value.isprintable()):
            raise ValueError("the GitHub token must be one line of ASCII text")


@dataclass(frozen=True)
class AppKey:
    """A GitHub App's id and private key. Raises ValueError if the key cannot be loaded."""

    app_id: int | str
    private_key: str = field(repr=False)  # PEM

    def __post_init__(self) -> None:
        _ = self._key

    def sign(self, now: datetime) -> str:
        """Return a JWT for the App itself. Its times allow for a clock that is a minute off."""
        import jwt

        claims = {"iss": str(self.app_id), "iat": now - timedelta(minutes=1), "exp": now + timedelta(minutes=9)}
        return jwt.encode(claims, self._key, algorithm="RS256")

    @cached_property
    def _key(self) -> "RSAPrivateKey":
        # Imported here, like jwt above, so that only an App pays for them at start-up.
        from cryptography.exceptions import UnsupportedAlgorithm
        from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
        from cryptography.hazmat.primitives.serialization import load_pem_private_key

        pem = self.private_key.replace("\\n", "\n")  # as it is often written in an environment file
        try:
            key = load_pem_private_key(pem.encode(), password=None)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            key = None

        if not isinstance(key, RSAPrivateKey):
            raise ValueError(
                "the GitHub App's private key is not an unencrypted RSA key in PEM form: "
                "give the whole .pem file that GitHub generated, with its BEGIN and END lines"
            )
        return key


class TokenSource(Protocol):
    """Provides the token for each request."""

    async def user(self) -> User:
        """Ask GitHub for the bot's own account. For an App, the result has a login but no id."""

    async def bearer(self, repo: str) -> BearerToken:
        """Return the token to use for a repository."""

    async def renew(self, repo: str, rejected: BearerToken) -> BearerToken | None:
        """Replace a token that GitHub rejected. Return None if there is no other."""


class NoCredentials:
    """The token source before set-up is done: every call says which variables to set."""

    async def user(self) -> User:
        raise Unavailable(_NO_CREDENTIALS)

    async def bearer(self, repo: str) -> BearerToken:
        raise Unavailable(_NO_CREDENTIALS)

    async def renew(self, repo: str, rejected: BearerToken) -> None:
        return None


class TokenUser:
    """The token source for a personal access token."""

    def __init__(self, token: Token, client: RateLimitedClient) -> None:
        self._bearer = BearerToken("token", token.value.strip())
        self._client = client

    async def user(self) -> User:
        response = await self._client.send(Request("GET", "/user"), self._bearer)
        return response.read(User)

    async def bearer(self, repo: str) -> BearerToken:
        return self._bearer

    async def renew(self, repo: str, rejected: BearerToken) -> None:
        return None


class _AppProfile(BaseModel):
    slug: Lowered


class _AccessToken(BaseModel):
    token: str
    expires_at: Time


@dataclass(frozen=True, slots=True)
class _Installation:
    id: int
    bearer: BearerToken
    expires_at: datetime


class App:
    """The token source for a GitHub App. Creates one token for each installation, and renews it before it expires."""

    def __init__(self, key: AppKey, client: RateLimitedClient, clock: Clock) -> None:
        self._key = key
        self._client = client
        self._clock = clock
        self._installations: dict[str, _Installation] = {}  # by owner
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._absent_since: dict[str, datetime] = {}  # by organisation

    @property
    def id(self) -> int:
        return int(self._key.app_id)

    async def user(self) -> User:
        response = await self.send(Request("GET", "/app"))
        return User(login=f"{response.read(_AppProfile).slug}[bot]")

    async def bearer(self, repo: str) -> BearerToken:
        return await self.renew(repo, rejected=None)

    async def renew(self, repo: str, rejected: BearerToken | None) -> BearerToken:
        owner = repo.partition("/")[0].lower()
        if bearer := await self._valid_token(owner, rejected):
            return bearer

        async with _lock_or_give_up(self._locks[f"look up {owner}"]):
            bearer = await self._valid_token(owner, rejected)
            if bearer is None and (found := await self._look_up(repo)):
                bearer = await self._valid_token(owner, rejected, found)
        if bearer is None:
            raise _not_installed(repo)
        return bearer

    async def require_installed(self, repo: str) -> None:
        """Raise Refused if the App is not installed on a repository. Reading a public one would succeed anyway."""
        if await self._look_up(repo) is None:
            raise _not_installed(repo)

    async def has_token_for(self, org: str) -> bool:
        """Say whether the organisation has installed the App, and has not suspended it."""
        org, now = org.lower(), self._clock.now()
        if (since := self._absent_since.get(org)) and since <= now < since + NOT_INSTALLED_TTL:
            return False
        try:
            await self.bearer(org)
        except Refused:
            self._absent_since[org] = now
            return False
        return True

    async def _valid_token(
        self, owner: str, rejected: BearerToken | None, found: int | None = None
    ) -> BearerToken | None:
        """Return an unexpired token for the owner's known installation, or else for the installation `found`."""
        async with self._locks[owner]:
            known = self._installations.get(owner)
            if known and known.bearer is not rejected and self._clock.now() < known.expires_at - REFRESH_EARLY:
                return known.bearer

            # An App that was removed and installed again has a new id, so a known one may be gone.
            installation_id = known.id if known else found
            fresh = await self._mint(installation_id) if installation_id else None
            if fresh is None:
                self._installations.pop(owner, None)
                return None

            self._installations[owner] = fresh
            return fresh.bearer

    async def _look_up(self, repo: str) -> int | None:
        """Return the id of the installation that covers a repository or an owner, or None."""
        for kind in ("repos",) if "/" in repo else ("orgs", "users"):
            response = await self.send(Request("GET", path(kind, *repo.split("/"), "installation"), expected=(404,)))
            if response.status != 404:
                break
        return None if response.status == 404 else response.read(WithId).id

    async def _mint(self, installation_id: int) -> _Installation | None:
        """Create an installation token. Return None if the installation no longer exists."""
        url = path("app", "installations", installation_id, "access_tokens")
        response = await self.send(Request("POST", url, expected=(404,)))
        if response.status == 404:
            return None

        minted = response.read(_AccessToken)
        bearer = BearerToken(f"installation {installation_id}", minted.token)
        return _Installation(installation_id, bearer, minted.expires_at)

    async def send(self, request: Request) -> Response:
        """Send a request as the App itself, not as one of its installations."""
        return await self._client.send(request, self.jwt())

    def jwt(self) -> BearerToken:
        return BearerToken("app", self._key.sign(self._clock.now()))


def _not_installed(repo: str) -> Refused:
    # Not 404, which callers take to mean that the thing they asked about is gone.
    return Refused(f"the GitHub App is not installed here: install it on {repo}", 403)


@asynccontextmanager
async def _lock_or_give_up(lock: asyncio.Lock) -> AsyncIterator[None]:
    """Take the lock, but go on without it after `LOOK_UP_SECONDS`."""
    async with AsyncExitStack() as held:
        with suppress(TimeoutError):
            async with asyncio.timeout(LOOK_UP_SECONDS):
                await held.enter_async_context(lock)
        yield
