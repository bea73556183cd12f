"""A request to GitHub, its answer, and the safe way to build a path."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal
from urllib.parse import quote

from prowbot.github.decoding import Shape, decode, dig, parse
from prowbot.model.errors import Gone, Unreadable

Method = Literal["GET", "POST", "PUT", "PATCH", "DELETE"]

GRAPHQL = "/graphql"


def path(*segments: str | int) -> str:
    """Join segments so that each stays one segment, whatever it holds."""
    for segment in segments:
        # Quoting cannot protect these: clients and servers resolve even "%2E%2E".
        if segment in ("", ".", ".."):
            raise Gone(f"GitHub's API cannot address anything named {segment!r}", 404)
    return "".join("/" + quote(str(segment), safe="") for segment in segments)


@dataclass(frozen=True, slots=True)
class Request:
    method: Method
    url: str  # a path below the API's root, with any query
    body: Mapping[str, object] | None = None
    revalidate: bool = False  # keep the answer, and next time ask only whether it has changed
    expected: tuple[int, ...] = ()  # statuses that are an answer rather than a refusal
    creates_comment: bool = False

    @property
    def is_graphql(self) -> bool:
        return self.url == GRAPHQL

    @property
    def rate_limit_resource(self) -> str:
        """GraphQL and search are counted apart from the rest."""
        return "graphql" if self.is_graphql else "search" if self.url.startswith("/search/") else ""

    def __str__(self) -> str:
        return f"{self.method} {self.url}"


@dataclass(frozen=True)
class Response:
    request: Request
    status: int
    headers: Mapping[str, str]  # names in lower case
    body: bytes = field(repr=False)
    location: str | None = None  # where it redirects to, if that is a path below the API's root

    @cached_property
    def data(self) -> object:
        """The decoded body, or None if it is not JSON."""
        try:
            return decode(self.body)
        except Unreadable:
            return None

    def read(self, shape: type[Shape]) -> Shape:
        return parse(shape, self.data, f"GitHub's answer to {self.request}")

    def number(self, header: str) -> int | None:
        value = self.headers.get(header, "")
        return int(value) if value.isdecimal() and len(value) <= 10 else None

    def explanation(self) -> str:
        """GitHub's message, with the details that it lists under `errors`."""
        message = str(dig(self.data, "message") or f"status {self.status}")
        errors = dig(self.data, "errors")
        details = [_describe(error) for error in errors] if isinstance(errors, list) else []
        return f"{message}: {'; '.join(details)}" if details else message


def _describe(error: object) -> str:
    if not isinstance(error, dict):
        return str(error)
    parts = (error.get(key) for key in ("resource", "field", "value", "code"))
    return str(error.get("message") or " ".join(str(part) for part in parts if part))
