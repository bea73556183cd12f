"""Turns GitHub's JSON into typed payloads. Webhooks and API answers both pass through here."""

import re
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from prowbot.model.errors import Unreadable

Shape = TypeVar("Shape", bound=BaseModel)

_SUSPECT = re.compile(r"\\u(?:0000|[dD][89a-fA-F])")
_ESCAPE = re.compile(
    r"""
      \\\\                                           # an escaped backslash: what follows it is plain text
    | \\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}      # a whole surrogate pair
    | (?P<unstorable> \\u0000 | \\ud[89a-f][0-9a-f]{2} )
    """,
    re.VERBOSE | re.IGNORECASE,
)


def decode(body: bytes) -> object:
    """Read JSON. NUL and lone surrogates, which a database would refuse, become U+FFFD."""
    text = body.decode(errors="replace")
    if _SUSPECT.search(text):
        text = _ESCAPE.sub(lambda escape: "\ufffd" if escape["unstorable"] else escape[0], text)

    try:
        return from_json(text, allow_inf_nan=False)
    except ValueError as error:
        raise Unreadable(f"the body is not JSON: {error}") from None


def parse(shape: type[Shape], data: object, source: str) -> Shape:
    """Check decoded JSON against a shape. The error names the first bad field, and never quotes its value."""
    try:
        return shape.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(str(part) for part in first["loc"]) or "the body"
        problem = "Input should be an object" if first["type"] == "model_type" else first["msg"]
        raise Unreadable(f"{source}: {field}: {problem}") from None


def dig(data: object, *keys: str) -> object:
    """What lies under these keys in JSON of unknown shape, or None."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data
