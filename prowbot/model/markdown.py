"""Puts other people's text into our comments so that it runs no command, mentions nobody and forges no marker."""

import re
from collections.abc import Iterable, Sequence

MAX_COMMENT = 65_536

_TICKS = re.compile("`+")


def code(text: str, limit: int = 200) -> str:
    """A code span on one line, whatever `text` holds."""
    line = " ".join(text.split()) or " "
    if len(line) > limit:
        line = f"{line[: limit // 2]}…{line[-(limit // 2) :]}"
    runs = set(_TICKS.findall(line))
    ticks = "`"
    while ticks in runs:  # the shortest that is free, as GitHub takes a run of over 80 for plain text
        ticks += "`"
    padding = " " if "`" in line else ""
    return f"{ticks}{padding}{line}{padding}{ticks}"


def listing(words: Sequence[str], conjunction: str = "and", limit: int = 10) -> str:
    """Such as "a, b and c", or "a, b and 7 more"."""
    shown = [*words[:limit], f"{len(words) - limit:,} more"] if len(words) > limit else words
    if len(shown) < 2:
        return "".join(shown)
    return f"{', '.join(shown[:-1])} {conjunction} {shown[-1]}"


def code_listing(names: Iterable[str], conjunction: str = "and", limit: int = 10) -> str:
    return listing([code(name) for name in names], conjunction, limit)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
