"""Calls any route of GitHub's REST API, or its GraphQL API, for plugins. The answers are GitHub's own JSON.

A route is written as in GitHub's reference: "/repos/{owner}/{repo}/issues/{issue_number}". `{owner}`, `{repo}` and
`{org}` are filled in for the repository, and other placeholders from the keyword arguments, safely quoted.
"""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from string import Formatter
from typing import Any, Literal
from urllib.parse import urlencode

from pydantic import JsonValue, RootModel

from prowbot.github.messages import GRAPHQL, Request, Response, dig, path
from prowbot.github.session import RepoSession, read_all_under
from prowbot.model.errors import Forbidden, Gone, Invalid, Unavailable

_OWN_REPO = "/repos/{owner}/{repo}"
_MUTATION = re.compile(r"(^|\})[\s,]*mutation\b")
_STRING_OR_COMMENT = re.compile(r'"(?:\\.|[^"\\])*"|#[^\r\n]*')
_CREATES_CONTENT = re.compile(r"/(comments|issues|pulls|reviews|replies)$")


class RouteReads:
    """The reads that plugins may make. Unchanged answers are revalidated by their ETag, which costs no budget."""

    def __init__(self, session: RepoSession) -> None:
        self._session = session

    async def get(self, route: str, /, **parameters: str | int) -> Any:
        """Return the JSON of a route such as "/repos/{owner}/{repo}/labels/{name}".

        `{owner}` and `{repo}` are filled in. Parameters fill the other placeholders, safely quoted, or else the query.
        """
        url, query = _fill(self._session, route, parameters)
        request = Request("GET", f"{url}?{urlencode(_as_query(query))}" if query else url, revalidate=True)
        return (await self._session.send(request)).data

    async def get_all(self, route: str, key: str | None = None, /, **parameters: str | int) -> list[Any]:
        """Read every page of a list. Where a page is an object, `key` names the field that has its rows."""
        url, query = _fill(self._session, route, parameters)
        return [row.root for row in await read_all_under(key, self._session, RootModel[Any], url, **_as_query(query))]

    async def graphql(self, query: str, /, **variables: JsonValue) -> Any:
        """Run a GraphQL query and return its `data`. A mutation needs a `Writer`."""
        if _MUTATION.search(_STRING_OR_COMMENT.sub("", query)):
            raise ValueError("a GraphQL mutation is a write: send it from a worker, with `ctx.writer(repo).graphql`")
        return await _graphql(self._session, query, variables)


class RouteWrites:
    """The writes that plugins' workers may make. A task can run twice, so its writes must be safe to repeat."""

    _session: RepoSession

    async def request(
        self, method: Literal["POST", "PUT", "PATCH", "DELETE"], route: str, /, **parameters: JsonValue
    ) -> Any:
        """Call a route, written as for `Reader.get`. Parameters that fill no placeholder are the body."""
        if route.startswith(("/repos/", "/repositories/")) and not f"{route}/".startswith(f"{_OWN_REPO}/"):
            raise ValueError(f"a writer changes only its own repository, so the route must start with {_OWN_REPO}")
        url, body = _fill(self._session, route, parameters)
        creates_comment = method == "POST" and bool(_CREATES_CONTENT.search(route))
        return (await self._session.send(Request(method, url, body or None, creates_comment=creates_comment))).data

    async def graphql(self, mutation: str, /, **variables: JsonValue) -> Any:
        """Run a GraphQL mutation on this writer's repository, and return its `data`."""
        await self._session.check_repository()
        return await _graphql(self._session, mutation, variables)


def _fill(session: RepoSession, route: str, parameters: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return the route's path, and the parameters that fill no placeholder."""
    if not route.startswith("/") or "?" in route:
        raise ValueError(f"a route starts with `/`, and takes its query as keyword arguments: {route}")
    values = {"org": session.owner, **parameters, "owner": session.owner, "repo": session.repo.partition("/")[2]}
    placeholders = {name for _, name, _, _ in Formatter().parse(route) if name}
    if given := placeholders & parameters.keys() & {"owner", "repo"}:
        raise ValueError(f"`{min(given)}` is filled in already; another repository needs its own reader or writer")
    url = path(*(segment.format_map(values) for segment in route.split("/")[1:]))
    return url, {name: value for name, value in parameters.items() if name not in placeholders}


def _as_query(parameters: Mapping[str, str | int]) -> dict[str, str]:
    return {name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in parameters.items()}


async def _graphql(session: RepoSession, document: str, variables: Mapping[str, JsonValue]) -> Any:
    response = await session.send(Request("POST", GRAPHQL, {"query": document, "variables": variables}))
    if errors := dig(response.data, "errors"):
        raise _graphql_error(response, errors)
    return dig(response.data, "data")


def _graphql_error(response: Response, errors: object) -> Exception:
    """Classify the errors of a GraphQL response, whose status is 200 even when it failed."""
    listed = errors if isinstance(errors, list) else [errors]
    kinds = {str(dig(error, "type")) for error in listed}
    message = "; ".join(str(dig(error, "message")) for error in listed)
    if kinds & {"RATE_LIMITED", "RATE_LIMIT"}:
        reset = response.number("x-ratelimit-reset")
        return Unavailable(message, datetime.fromtimestamp(reset, UTC) if reset else None)
    if "NOT_FOUND" in kinds:
        return Gone(message, 404)
    return Forbidden(message, 403) if "FORBIDDEN" in kinds else Invalid(message, 422)
