"""Restores approvals from the history of a pull request that was opened before the bot first saw it."""

import re
from dataclasses import replace

from prowbot.api import AdoptionHistory, Context, Origin, ReviewState, Text, command_lines, facts, is_app
from prowbot.engine.commands.parser import Match
from prowbot.plugins.review.shared.approvals import owned_diff_fingerprint
from prowbot.plugins.review.shared.ledger import Cause, GrantKind, LedgerEntry, grant, withdrawal
from prowbot.plugins.review.shared.options import APPROVE, REVIEW

APPROVED = "approved"
_PROW_CANCEL = re.compile(r"/approve\s.*cancel", re.IGNORECASE)


async def past_approvals(ctx: Context, past: AdoptionHistory) -> list[LedgerEntry]:
    """Return the ledger entries for the approvals and cancels in a pull request's history."""
    counted_by_prow = await _links_in_notifiers(ctx, past)
    tip = await facts.base_tip(ctx)
    entries = []
    for text, commands in past.texts():
        # The history does not say who edited a comment, so an edited approval is restored only if Prow counted it.
        is_credible = text.updated_at == text.created_at or text.url in counted_by_prow
        for entry in _entries_in(ctx, text, commands):
            if is_credible or not entry.granted:
                entries.append(replace(entry, adopted=True, head_sha=text.commit, base_sha=tip, revision=past.revision))
    return [await _with_diff_checked(ctx, past, entry) for entry in entries]


async def past_overrider(ctx: Context, past: AdoptionHistory) -> str | None:
    """Return the writer who set `approved` by hand. Such a label is not adopted: its commit is unknown."""
    added = past.added(APPROVED)
    if not (past.item.has_label(APPROVED) and added and added.actor):
        return None
    is_bot = past.may_be_prow(added.actor) or is_app(added.actor)
    return added.actor if not is_bot and await facts.can_write(ctx, added.actor) else None


def _entries_in(ctx: Context, text: Text, commands: list[Match]) -> list[LedgerEntry]:
    """Return the approvals and withdrawals in one comment or review."""
    options = ctx.options(APPROVE)
    names = {"approve", "remove-approve"} | ({"lgtm", "remove-lgtm"} if options.lgtm_acts_as_approve else set())

    def entry_for(cause: Cause, grants: bool, waives_issue: bool = False) -> LedgerEntry:
        if grants:
            return grant(ctx, GrantKind.APPROVAL, cause, Origin.of(text), waives_issue=waives_issue)
        return withdrawal(ctx, GrantKind.APPROVAL, cause, text.author, Origin.of(text))

    entries = []
    verdicts = (ReviewState.APPROVED, ReviewState.CHANGES_REQUESTED)
    if text.review_state in verdicts and not options.ignore_review_state and not is_app(text.author):
        entries.append(entry_for(Cause.REVIEW, text.review_state is ReviewState.APPROVED))

    # Of these commands, only those that approve have the argument `no_issue`.
    typed = [command.arguments for command in commands if command.name in names]
    entries += [entry_for(Cause.COMMAND, "no_issue" in each, bool(each.get("no_issue"))) for each in typed]
    # prowbot does not accept `/approve cancel for now`, but Prow did, so the approval must stay cancelled.
    if not typed and any(_PROW_CANCEL.match(line) for line in command_lines(text.body)):
        entries.append(entry_for(Cause.COMMAND, grants=False))
    return entries


async def _with_diff_checked(ctx: Context, past: AdoptionHistory, entry: LedgerEntry) -> LedgerEntry:
    """Mark an approval as outdated unless it is known to be of this diff. Only a review records its commit."""
    origin = Origin(actor=entry.actor, stamp=entry.stamp)
    if past.revision != ctx.revision or past.moved_after(origin) or entry.head_sha != ctx.pull.head_sha:
        return replace(entry, revision=past.revision - 1)
    if entry.granted and ctx.options(REVIEW).withdraw_approval_on_change:
        return replace(entry, fingerprint=await owned_diff_fingerprint(ctx, entry.subject or ""))
    return entry


async def _links_in_notifiers(ctx: Context, past: AdoptionHistory) -> set[str]:
    """Return the links in Prow's approval comments, which point at the approvals that Prow counted."""
    links: set[str] = set()
    for notifier in past.approval_notifiers():
        by = notifier.author
        if by in past.bots or (by != past.item.author and (is_app(by) or await facts.can_write(ctx, by))):
            links.update(re.findall(r"https?://[^\s\"<>()]+", notifier.body))
    return links
