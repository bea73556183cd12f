"""The messages of picked commits."""

import re
from collections.abc import Sequence

from prowbot.git.commits import Commit


def picked(commit: Commit) -> bytes:
    """What `git cherry-pick -x` writes."""
    gap = b"" if commit.has_trailers else b"\n"
    return _tidy(commit.message.removesuffix(b"\n") + b"\n" + gap + _origin(commit))


def combined(own: Sequence[Commit], merge: Commit | None) -> bytes:
    """For one commit that stands for several, and has the author of the first."""
    sources = [merge, *own] if merge else own
    others = dict.fromkeys(commit.author for commit in own if commit.author != own[0].author)
    trailers = [
        *(b"Co-authored-by: %b\n" % author for author in others),
        *map(_origin, [merge] if merge else own),
    ]
    return _tidy(b"\n\n".join([*(commit.message for commit in sources), b"".join(trailers)]))


def _origin(commit: Commit) -> bytes:
    return f"(cherry picked from commit {commit.sha})\n".encode()


def _tidy(message: bytes) -> bytes:
    """Git's `whitespace` clean-up."""
    lines = b"\n".join(line.rstrip(b" \t\r") for line in message.split(b"\n"))
    return re.sub(rb"\n{3,}", b"\n\n", lines).strip(b"\n") + b"\n"
