"""Recognises the words with which a commit message or a title makes GitHub close an issue."""

import re

from prowbot.api import Pattern

KEYWORD = r"(?i)\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?)[\s:]+"
_ISSUE = r"(?:(?:[\w.-]+/[\w.-]+)?#|GH-|https?://[\w.:-]+/[\w.-]+/[\w.-]+/(?:issues|pull)/)\d"

CLOSING = Pattern(KEYWORD + _ISSUE)


def closes_an_issue(text: str) -> bool:
    """Say whether `text` has something like `Fixes #12`, `closes: org/repo#12`, or such a word before a URL."""
    return CLOSING.search(text)


def without_closing(text: str) -> str:
    """Turn `Fixes #12` into `Fixes issue #12`, which says the same and closes nothing."""
    return re.sub(f"{KEYWORD}(?={_ISSUE})", r"\g<0>issue ", text, flags=re.ASCII)
