"""Restores approvals from the history of a pull request that was opened before we watched it."""

from collections.abc import Iterator

from prowbot.engine import facts
from prowbot.engine.context import Context
from prowbot.engine.past import Past
from prowbot.model.events import Origin
from prowbot.model.items import ReviewState, Text, is_app
from prowbot.plugins.approve.notifier import HEADING
from prowbot.plugins.review.ledger import Cause, Entry, Kind, grant, withdrawal
from prowbot.plugins.review.options import APPROVE

APPROVED = "approved"


def past_approvals(ctx: Context, past: Past) -> Iterator[Entry]:
    options = ctx.options(APPROVE)
    names = {"approve", "remove-approve"} | ({"lgtm", "remove-lgtm"} if options.lgtm_acts_as_approve else set())
    notifiers = "\n".join(notifier.body for notifier in _notifiers(past))
    waivers = set()

    for text, commands in past.texts():
        said: list[tuple[Cause, bool]] = []
        verdicts = (ReviewState.APPROVED, ReviewState.CHANGES_REQUESTED)
        if text.review_state in verdicts and not options.ignore_review_state and not is_app(text.author):
            said.append((Cause.REVIEW, text.review_state is ReviewState.APPROVED))

        # Nothing says who edited a comment, so its approval is believed only if Prow counted it.
        believed = text.updated_at == text.created_at or text.url in notifiers
        for command in commands:
            grants = "no_issue" in command.arguments
            if command.name in names and (believed or not grants):
                said.append((Cause.COMMAND, grants))
                if command.arguments.get("no_issue"):
                    waivers.add(text.author)

        for cause, grants in said:
            details = {"adopted": True, "head_sha": text.commit}
            if grants:
                yield grant(ctx, Kind.APPROVAL, cause, Origin.of(text), waives_issue=text.author in waivers, **details)
            else:
                waivers.discard(text.author)
                yield withdrawal(ctx, Kind.APPROVAL, cause, text.author, Origin.of(text), **details)


async def past_override(ctx: Context, past: Past) -> Entry | None:
    added = past.added(APPROVED)
    if not (past.item.has_label(APPROVED) and past.item.pull and added and added.actor) or past.moved_after(added):
        return None
    robots = {past.bot, *(notifier.author for notifier in _notifiers(past))}
    if added.actor in robots or is_app(added.actor) or not await facts.can_write(ctx, added.actor):
        return None
    head = past.item.pull.head_sha
    return grant(ctx, Kind.OVERRIDE, Cause.LABEL, added, adopted=True, head_sha=head, revision=past.revision)


def _notifiers(past: Past) -> list[Text]:
    return [text for text in past.history.texts if text.body.upper().startswith(HEADING)]
