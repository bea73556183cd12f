"""Finds the bug that a title names, and the parent that a cherry-pick names."""

import re

from prowbot.plugins.backports.cherrypicker.texts import MARKER

_BUG = re.compile(r"\b(bug\s+)0*([0-9]{1,18}):", re.IGNORECASE)
_REVERTED_TITLE = re.compile(
    r"""
    \brevert(?:s|ed|ing)?\b
    (?: (?: (?!\bbug\s+\d+:) [^"\u201c] )*+  # any words, as in `Revert commit 1a2b "...`
        ["\u201c] (?: .*["\u201d] | .* )  # to the last quotation mark, or to the end if that was cut off
      | (?: [\s:!\])-]++ | \([^()]*+\) | \[[^\[\]]*+\] | (?:of|pr|[\w./-]*\#\d++|\d++)\b )*+  # `revert(api): PR #7`
        (?: ['\u2018`] (?: .*['\u2019`](?!\w) | .* ) | bug\s .* )
    )
    """,
    re.IGNORECASE | re.VERBOSE,
)


def bug_in(title: str) -> str | None:
    found = _find_bug(title)
    return found[2] if found else None


def with_bug(title: str, bug: str) -> str:
    found = _find_bug(title)
    return f"{title[: found.end(1)]}{bug}:{title[found.end() :]}" if found else title


def _find_bug(title: str) -> re.Match[str] | None:
    """Find `Bug 123:` in a title, but not inside the title of a change that this pull request reverts."""
    return _BUG.search(_REVERTED_TITLE.sub(lambda reverted: "." * len(reverted[0]), title))


def parent_in(description: str) -> int | None:
    found = MARKER.search(description)
    return int(found[1]) if found else None
