"""What GitHub's history says of labels."""

from prowbot.api import AdoptionHistory, Context, Origin, Text, facts
from prowbot.model.events import EventOrder
from prowbot.model.items import History
from prowbot.plugins.review.entries import Cause, Entry, Kind
from prowbot.plugins.review.ledger import standing, withdrawal


def last_change(history: History, label: str, added: bool) -> Origin | None:
    for change in reversed(history.label_changes):
        if change.added == added and change.label.lower() == label:
            return Origin(actor=change.actor, stamp=EventOrder(change.at))
    return None


def removed_after(past: AdoptionHistory, label: str, text: Text) -> bool:
    removal = last_change(past.history, label, added=False)
    return removal is not None and removal.stamp.at > text.created_at


async def unheard_removals(ctx: Context, kind: Kind, label: str) -> list[Entry]:
    """Before we put a missing label back: the withdrawal, if someone took it off and no webhook has told us."""
    grants = await standing(ctx, kind)
    if ctx.item.has_label(label) or not grants:
        return []
    removal = last_change(await facts.history(ctx), label, added=False)
    if not removal or ctx.is_bot(removal.actor) or all(removal.stamp.at < entry.at for entry in grants.values()):
        return []
    return [withdrawal(ctx, kind, Cause.LABEL, None, removal)]
