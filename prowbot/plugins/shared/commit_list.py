"""What the checks on a pull request's commits need to know, read once for each revision."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus

from prowbot.api import Context, NotYet, Pattern, fact, facts
from prowbot.github.reads.diffs import MAX_LISTED_COMMITS, ListedCommit
from prowbot.model.markdown import code
from prowbot.plugins.shared.closing_keywords import closes_an_issue

MAX_SHOWN = 20
MAX_SUBJECT = 100
SIGN_OFF = Pattern(r"(?im)^signed-off-by:")
TOO_MANY = f"GitHub lists only {MAX_LISTED_COMMITS} of the commits, so the rest cannot be checked."


@dataclass(frozen=True, slots=True, kw_only=True)
class Commit:
    """Without its message, which may be huge and which rules would otherwise search on every event."""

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


class _OvertakenError(Exception):
    """Keeps another head's commits out of the cache."""


@fact
async def commit_list(ctx: Context) -> CommitList | None:
    """None if the head has moved on, and we are yet to hear of it."""
    key = f"commits {facts.diff_key(ctx)}"
    try:
        return await ctx.cache.fixed(key, CommitList, partial(_read, ctx))
    except _OvertakenError:
        return None


def bullets(commits: Iterable[Commit]) -> str:
    lines = [f"- {commit.sha[:12]} {code(commit.subject)}" for commit in commits]
    rest = [f"- and {len(lines) - MAX_SHOWN} more"] if len(lines) > MAX_SHOWN else []
    return "\n".join(lines[:MAX_SHOWN] + rest)


async def _read(ctx: Context) -> CommitList:
    """Take the pull request's own list if it is this head's on this base. Otherwise compare commits."""
    compared = await facts.comparison(ctx) if facts.was_retargeted(ctx) else None
    if not compared:  # after a change of base too, if the diff is too slow: the count then has to show a stale list
        if listed := await _own_list(ctx):
            return listed
        compared = await facts.comparison(ctx)
    if not compared:
        raise NotYet("GitHub still lists the commits of an earlier head or base", HTTPStatus.CONFLICT)
    return CommitList(tuple(map(Commit.of, compared.commits)), len(compared.commits) == compared.total_commits)


async def _own_list(ctx: Context) -> CommitList | None:
    """Return the commits that GitHub lists for the pull request, or None if that list lags."""
    number, head = ctx.item.ref.number, ctx.pull.head_sha
    listed = await ctx.github.commits.of_pull(number)
    commits, expected = tuple(map(Commit.of, listed)), ctx.pull.commits or len(listed)
    tips = {commit.sha for commit in listed} - {parent for commit in listed for parent in commit.parents}
    if min(len(listed), expected) >= MAX_LISTED_COMMITS:
        return CommitList(commits, complete=tips == {head} and ctx.pull.commits == len(listed))
    if tips == {head} and len(listed) == expected:
        return CommitList(commits, complete=True)

    fresh = (await ctx.github.items.pull(number)).pull
    if not fresh or fresh.head_sha != head:
        raise _OvertakenError
    return None
