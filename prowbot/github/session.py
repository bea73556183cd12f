"""Requests on behalf of one repository, in the foreground or the background."""

import re
from urllib.parse import parse_qsl, urlencode

from pydantic import RootModel

from prowbot.github.credentials import App, TokenSource
from prowbot.github.errors import Unauthorized
from prowbot.github.messages import Request, Response, Shape, dig, parse, path
from prowbot.github.rate_limited_client import RateLimitedClient
from prowbot.model.errors import Unreadable

PAGE_SIZE = 100

_NEXT_QUERY = re.compile(r'\?([^<>?]*)>\s*;\s*rel="next"')

_Page = RootModel[list[object]]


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


async def read_all(session: RepoSession, shape: type[Shape], url: str, **filters: str) -> list[Shape]:
    return await read_all_under(None, session, shape, url, **filters)


async def read_all_under(
    key: str | None, session: RepoSession, shape: type[Shape], url: str, /, **filters: str
) -> list[Shape]:
    """For routes whose pages are objects, with the rows under a key."""
    rows: list[Shape] = []
    asked: set[str] = set()
    query: dict[str, str] | None = filters | {"per_page": str(PAGE_SIZE)}

    while query is not None:
        page_url = f"{url}?{urlencode(sorted(query.items()))}"
        if page_url in asked:
            raise Unreadable(f"GitHub's pages of {url} go round in a circle")
        asked.add(page_url)

        response = await session.send(Request("GET", page_url, revalidate=True))
        listed = dig(response.data, key) if key else response.data
        page = parse(_Page, listed, f"GitHub's answer to {response.request}").root
        rows += [parse(shape, row, f"a row of GitHub's answer to {response.request}") for row in page]
        query = _next_query(response, query, len(page), page_number=len(asked))
    return rows


def linked_query(response: Response) -> dict[str, str] | None:
    """Only the query is taken from the next page's link, so that it cannot lead our token to another host or route."""
    link = _NEXT_QUERY.search(response.headers.get("link", ""))
    return dict(parse_qsl(link[1])) if link else None


def _next_query(response: Response, query: dict[str, str], rows: int, page_number: int) -> dict[str, str] | None:
    if linked := linked_query(response):
        return linked

    # An ETag covers the rows alone: what was the last page may have gained a successor since we kept it.
    if response.status == 304 and rows >= PAGE_SIZE:
        return query | {"page": str(page_number + 1)}
    return None
