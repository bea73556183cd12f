"""Holds a pull request that changes sensitive files until someone has cleared it."""

from acme_security import pages, scan
from acme_security.options import OPTIONS, is_sensitive
from acme_security.tables import Review
from prowbot.api import (
    OPEN_PULL_REQUESTS,
    Context,
    Effects,
    Plugin,
    Refuse,
    Save,
    SetLabel,
    collaborators,
    facts,
)

plugin = Plugin(
    "security",
    __doc__,
    options=[OPTIONS],
    pages=pages.pages,
    migrations="acme_security:migrations",
    parts=[scan.handlers],
)

NEEDED = plugin.label(
    "needs-security-review",
    color="e11d21",
    description="Changes sensitive files, and nobody has cleared it.",
    blocks="It is not cleared.",
    remedy="/clear",
)


@plugin.command("/clear [NOTE...]", on=OPEN_PULL_REQUESTS, allow=collaborators, needs=[facts.fresh_pull])
async def clear(ctx: Context, note: str) -> Effects:
    """Say that the security review is done."""
    if ctx.actor == ctx.item.author:
        yield Refuse("you cannot clear your own pull request. Ask another collaborator.")
    elif ctx.moved_since:
        yield Refuse("there are new commits. Look at them, then comment `/clear` again.")
    else:
        yield Save(Review(revision=ctx.revision, cleared=True, reviewer=ctx.actor, note=note, at=ctx.now))


@plugin.command("/clear cancel [NOTE...]", on=OPEN_PULL_REQUESTS, allow=collaborators, restricts=True)
async def withdraw(ctx: Context, note: str) -> Effects:
    """Ask for the security review again."""
    yield Save(Review(revision=ctx.revision, cleared=False, reviewer=ctx.actor, note=note, at=ctx.now))


@plugin.rule(on=OPEN_PULL_REQUESTS)
async def label_uncleared(ctx: Context) -> Effects:
    # `ctx.revision` rises with each push and change of base, so an earlier review stops counting.
    is_cleared = any(review.cleared and review.revision == ctx.revision for review in await ctx.records(Review))
    yield SetLabel(NEEDED, await is_sensitive(ctx) and not is_cleared)
