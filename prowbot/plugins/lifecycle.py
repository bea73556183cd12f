"""Closes and reopens issues and pull requests."""

from prowbot.engine.access import ISSUES, author, collaborators, permission
from prowbot.engine.context import Context
from prowbot.engine.plugin import Effects, Plugin
from prowbot.model.effects import Refuse, SetOpen
from prowbot.model.items import State

STALE = "lifecycle/stale"
ROTTEN = "lifecycle/rotten"

plugin = Plugin("lifecycle", __doc__)


@permission("anyone once it is stale")
async def anyone_if_stale(ctx: Context) -> bool:
    return ctx.before.has_label(STALE) or ctx.before.has_label(ROTTEN)


may_close = author | collaborators | anyone_if_stale


@plugin.command("/close", allow=may_close)
async def close(ctx: Context) -> Effects:
    """Close it."""
    yield SetOpen(False, ctx.item.is_pull)


@plugin.command("/close not-planned", on=ISSUES, allow=may_close)
async def close_as_not_planned(ctx: Context) -> Effects:
    """Close it as not planned."""
    yield SetOpen(False, is_pull=False, not_planned=True)


@plugin.command("/reopen", allow=author | collaborators)
async def reopen(ctx: Context) -> Effects:
    """Open it again."""
    if ctx.item.state is State.MERGED:
        yield Refuse("a merged pull request cannot be reopened. Open a new one.")
    else:
        yield SetOpen(True, ctx.item.is_pull)
