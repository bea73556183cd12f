"""A summary of a pull request's commits for the checks on them, read once for each revision."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from prowbot.api import Context, ListedCommit, Pattern, fact, facts, markdown
from prowbot.plugins.shared.closing_keywords import closes_an_issue

MAX_SHOWN = 20
MAX_SUBJECT = 100
SIGN_OFF = Pattern(r"(?im)^signed-off-by:")
TOO_MANY = f"GitHub lists only {facts.MAX_LISTED_COMMITS} of the commits, so the rest cannot be checked."


@dataclass(frozen=True, slots=True, kw_only=True)
class Commit:
    """What the checks need from a commit. The message may be huge, so it is searched once and not stored."""

    sha: str
    subject: str
    author: str | None
    is_merge: bool
    is_signed_off: bool
    closes_an_issue: bool

    @classmethod
    def of(cls, listed: ListedCommit) -> "Commit":
        subject = listed.message[:MAX_SUBJECT].partition("\n")[0]
        return cls(
            sha=listed.sha,
            subject="".join(char if char.isprintable() else " " for char in subject),
            author=listed.author,
            is_merge=len(listed.parents) > 1,
            is_signed_off=SIGN_OFF.search(listed.message),
            closes_an_issue=closes_an_issue(listed.message),
        )


@dataclass(frozen=True, slots=True)
class CommitList:
    commits: tuple[Commit, ...]
    complete: bool  # False when GitHub cut the list short


class _HeadMoved(Exception):
    """Raised if GitHub already has a newer head, so that nothing is cached for the old one."""


@fact
async def commit_list(ctx: Context) -> CommitList | None:
    """Return the summary, or None if the head has moved on and its webhook is yet to come."""
    key = f"commits {facts.diff_key(ctx)}"
    try:
        return await ctx.cache.fixed(key, CommitList, partial(_read, ctx))
    except _HeadMoved:
        return None


def bullets(commits: Iterable[Commit]) -> str:
    """Write a Markdown list of the first few commits."""
    lines = [f"- {commit.sha[:12]} {markdown.code(commit.subject)}" for commit in commits]
    rest = [f"- and {len(lines) - MAX_SHOWN} more"] if len(lines) > MAX_SHOWN else []
    return "\n".join(lines[:MAX_SHOWN] + rest)


async def _read(ctx: Context) -> CommitList:
    if not (listed := await facts.commits(ctx)):
        raise _HeadMoved
    return CommitList(tuple(map(Commit.of, listed.commits)), listed.complete)
