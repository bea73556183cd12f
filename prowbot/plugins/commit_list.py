"""What the checks on a pull request's commits need to know, read once for each revision."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from prowbot.engine.context import Context, fact
from prowbot.formats.patterns import Pattern
from prowbot.github.reads.commits import MAX_LISTED_COMMITS, ListedCommit
from prowbot.model.errors import Unavailable
from prowbot.model.markdown import code
from prowbot.plugins.closing_keywords import closes_an_issue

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
    key = f"commits {ctx.item.ref} {ctx.revision} {ctx.pull.head_sha}"
    try:
        return await ctx.cache.fixed(key, CommitList, partial(_read, ctx))
    except _OvertakenError:
        return None


def bullets(commits: Iterable[Commit]) -> str:
    lines = [f"- {commit.sha[:12]} {code(commit.subject)}" for commit in commits]
    rest = [f"- and {len(lines) - MAX_SHOWN} more"] if len(lines) > MAX_SHOWN else []
    return "\n".join(lines[:MAX_SHOWN] + rest)


async def _read(ctx: Context) -> CommitList:
    number, head = ctx.item.ref.number, ctx.pull.head_sha
    listed = await ctx.github.commits.of_pull(number)
    commits = tuple(map(Commit.of, listed))
    tips = {commit.sha for commit in listed} - {parent for commit in listed for parent in commit.parents}
    if len(listed) >= MAX_LISTED_COMMITS:
        return CommitList(commits, complete=tips == {head} and ctx.pull.commits == len(listed))
    if tips == {head}:
        return CommitList(commits, complete=True)

    fresh = (await ctx.github.items.pull(number)).pull
    if not fresh or fresh.head_sha != head:
        raise _OvertakenError
    if listed or fresh.commits:
        raise Unavailable("GitHub still lists the commits of an earlier head")
    return CommitList((), complete=True)
