"""What a move of head or base takes away: an override always, and approvals under `withdraw_approval_on_change`."""

from prowbot.api import Context
from prowbot.plugins.review.approvals import owned_diff
from prowbot.plugins.review.entries import Cause, Entry, Kind
from prowbot.plugins.review.ledger import entries_of, in_force, in_order, lapse, standing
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


async def unanswered_lapses(ctx: Context, *also: Entry) -> list[Entry]:
    """Those after which the approver has said nothing more."""
    entries = await entries_of(ctx, *also, kind=Kind.APPROVAL)
    latest = {entry.subject or "": entry for entry in in_order(entries)}
    causes, approvers = (Cause.PUSH, Cause.NEW_BASE, Cause.RETRACTION), in_force(entries)
    return [entry for login, entry in sorted(latest.items()) if entry.cause in causes and login not in approvers]
