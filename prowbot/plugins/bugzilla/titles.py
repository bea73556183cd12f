"""Finds the bug that a title names, and the parent that a cherry-pick names."""

import re

from prowbot.plugins.cherrypicker.texts import MARKER

_BUG = re.compile(r"\b(bug\s+)0*([0-9]{1,18}):", re.IGNORECASE)


def bug_in(title: str) -> str | None:
    found = _BUG.search(title)
    return found[2] if found else None


def with_bug(title: str, bug: str) -> str:
    return _BUG.sub(lambda found: f"{found[1]}{bug}:", title, count=1)


def parent_in(description: str) -> int | None:
    found = MARKER.search(description)
    return int(found[1]) if found else None
