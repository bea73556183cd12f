"""How the bot is registered with GitHub: its App, where that is installed, or its token's scopes."""

from dataclasses import replace
from itertools import count

from pydantic import BaseModel, RootModel

from prowbot.github.answers import error_for
from prowbot.github.exchange import RateLimitedClient
from prowbot.github.identity import App, TokenSource
from prowbot.github.manifest import NewApp
from prowbot.github.messages import Request, Response, path
from prowbot.github.paging import PAGE_SIZE
from prowbot.github.reads.backlog import Backlog
from prowbot.github.session import RepoSession
from prowbot.github.transport import Transport
from prowbot.model.errors import Refused, Unavailable


class Grant(BaseModel):
    html_url: str
    permissions: dict[str, str] = {}
    events: list[str] = []


class Account(BaseModel):
    login: str = ""  # an enterprise has none
    type: str = ""


class Installation(Grant):
    account: Account
    suspended_at: str | None = None


class _Hook(BaseModel):
    url: str = ""


class Registration:
    def __init__(self, transport: Transport, client: RateLimitedClient, identity: TokenSource) -> None:
        self._transport = transport
        self._client = client
        self._identity = identity

    async def finish_creating(self, code: str) -> NewApp:
        """The last step of the manifest flow. The code is as good as the credentials, so no error quotes it."""
        try:
            response = await self._transport.send(Request("POST", path("app-manifests", code, "conversions")), {})
        except Unavailable:
            raise Unavailable("no answer from GitHub") from None
        response = replace(response, request=Request("POST", "/app-manifests"))
        if error := error_for(response):
            raise error
        return response.read(NewApp)

    async def app(self) -> Grant:
        return (await self._as_app(Request("GET", "/app"))).read(Grant)

    async def hook_url(self) -> str:
        """Empty where the App's webhook is off."""
        response = await self._as_app(Request("GET", "/app/hook/config", expected=(404,)))
        return response.read(_Hook).url

    async def installations(self) -> list[Installation]:
        found: list[Installation] = []
        for number in count(1):
            response = await self._as_app(Request("GET", f"/app/installations?per_page={PAGE_SIZE}&page={number}"))
            page = response.read(RootModel[list[Installation]]).root
            found += [each for each in page if each.account.login and not each.suspended_at]
            if len(page) < PAGE_SIZE:
                break
        return found

    async def repositories(self, installation: Installation) -> list[str]:
        session = RepoSession(self._client, self._identity, installation.account.login, background=False)
        return sorted(await Backlog(session).repositories())

    async def token_scopes(self) -> set[str] | None:
        """None for a fine-grained token, whose rights GitHub does not tell."""
        response = await self._client.send(Request("GET", "/user"), await self._identity.bearer(""))
        listed = response.headers.get("x-oauth-scopes")
        return None if listed is None else set(listed.replace(",", " ").split())

    async def _as_app(self, request: Request) -> Response:
        if not isinstance(self._identity, App):
            raise Refused("the bot is not a GitHub App", 403)
        return await self._identity.send(request)
