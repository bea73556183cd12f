"""Recognises the words with which a commit message or a title makes GitHub close an issue."""

from prowbot.formats.patterns import Pattern

CLOSING = Pattern(
    r"(?i)\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?)[\s:]+"
    r"(?:(?:[\w.-]+/[\w.-]+)?#|GH-|https?://[\w.:-]+/[\w.-]+/[\w.-]+/(?:issues|pull)/)\d"
)


def closes_an_issue(text: str) -> bool:
    """Whether `text` holds something like `Fixes #12`, `closes: org/repo#12`, or such a word before an issue's URL."""
    return CLOSING.search(text)
