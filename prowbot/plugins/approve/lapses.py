"""What a move of head or base takes away: an override always, and approvals under `withdraw_approval_on_change`."""

from prowbot.engine import facts
from prowbot.engine.context import Context
from prowbot.plugins.review.approvals import owned_diff
from prowbot.plugins.review.ledger import Cause, Entry, Kind, lapse, standing
from prowbot.plugins.review.options import APPROVE, REVIEW


async def outdated_overrides(ctx: Context, cause: Cause) -> list[Entry]:
    overrides = await standing(ctx, Kind.OVERRIDE)
    return [lapse(ctx, entry, cause) for entry in overrides.values() if entry.revision != ctx.revision]


async def outdated_approvals(ctx: Context, cause: Cause, *also: Entry) -> list[Entry]:
    if not ctx.options(REVIEW).withdraw_approval_on_change:
        return []
    lapses = []
    for login, entry in (await standing(ctx, Kind.APPROVAL, *also)).items():
        needs_no_word = login == ctx.item.author and not ctx.options(APPROVE).require_self_approval
        if needs_no_word or entry.cause is Cause.AUTHORSHIP or entry.revision == ctx.revision:
            continue
        if not entry.fingerprint or entry.fingerprint != await owned_diff(ctx, login):
            lapses.append(lapse(ctx, entry, cause))
    return lapses


async def head_of_diff(ctx: Context) -> None:
    """As a need. GitHub shows only the newest head's diff, which may be a push ahead of the webhook."""
    if ctx.options(REVIEW).withdraw_approval_on_change:
        await facts.fresh_pull(ctx)
