"""Requests on behalf of one repository, in the foreground or the background."""

from prowbot.github.answers import Unauthorized
from prowbot.github.decoding import Shape
from prowbot.github.exchange import RateLimitedClient
from prowbot.github.identity import App, TokenSource
from prowbot.github.messages import Request, Response, path


class RepoSession:
    def __init__(self, client: RateLimitedClient, identity: TokenSource, repo: str, background: bool) -> None:
        self.repo = repo
        self.owner, _, self._name = repo.partition("/")
        self._client = client
        self._identity = identity
        self._background = background

    @property
    def app(self) -> App | None:
        """The bot's GitHub App, or None if the bot has a token."""
        return self._identity if isinstance(self._identity, App) else None

    async def of_installation(self, org: str) -> "RepoSession | None":
        """Return a session with the App's token for another organisation, if the App is installed there."""
        if org.lower() == self.owner.lower() or not (self.app and await self.app.has_token_for(org)):
            return None
        return RepoSession(self._client, self._identity, org, self._background)

    def path(self, *segments: str | int) -> str:
        """A path below the repository's own."""
        return path("repos", self.owner, self._name, *segments)

    async def send(self, request: Request) -> Response:
        bearer = await self._identity.bearer(self.repo)
        try:
            return await self._client.send(request, bearer, self._background)
        except Unauthorized:
            renewed = await self._identity.renew(self.repo, bearer)
            if renewed is None:
                raise
        return await self._client.send(request, renewed, self._background)

    async def get(self, shape: type[Shape], url: str, revalidate: bool = True) -> Shape:
        response = await self.send(Request("GET", url, revalidate=revalidate))
        return response.read(shape)
