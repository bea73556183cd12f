"""Keeps a pull request from merging until the hold is lifted."""

from prowbot.engine import facts
from prowbot.engine.access import OPEN_PULL_REQUESTS, PULL_REQUESTS, anyone
from prowbot.engine.context import Context
from prowbot.engine.past import Past
from prowbot.engine.plan import Save
from prowbot.engine.plugin import Effects, Plugin
from prowbot.model.effects import SetLabel
from prowbot.model.events import LabeledByHand, Origin, Stamp
from prowbot.plugins.review.history import last_change, removed_after
from prowbot.plugins.review.ledger import Cause, Entry, Kind, grant, standing, withdrawal

HOLD = "do-not-merge/hold"

plugin = Plugin("hold", __doc__)


@plugin.command("/hold [REASON...]", on=PULL_REQUESTS, allow=anyone)
async def hold(ctx: Context, reason: str) -> Effects:
    """Block merging, and say why."""
    entry = grant(ctx, Kind.HOLD, Cause.COMMAND, note=reason)
    yield Save(entry)
    yield SetLabel(HOLD, bool(await standing(ctx, Kind.HOLD, entry)), because=reason)


@plugin.command("/hold cancel [NOTE...]", aliases=("/unhold", "/remove-hold"), on=PULL_REQUESTS, allow=anyone)
async def lift(ctx: Context, note: str) -> Effects:
    """Let the pull request merge again."""
    entry = withdrawal(ctx, Kind.HOLD, Cause.COMMAND, subject=None, note=note)
    yield Save(entry)
    yield SetLabel(HOLD, bool(await standing(ctx, Kind.HOLD, entry)), because=note)


@plugin.listen(LabeledByHand, on=PULL_REQUESTS, when=lambda ctx, event: event.label.lower() == HOLD)
async def by_hand(ctx: Context, event: LabeledByHand) -> Effects:
    if event.added:
        yield Save(grant(ctx, Kind.HOLD, Cause.LABEL))
        return
    entry = withdrawal(ctx, Kind.HOLD, Cause.LABEL, subject=None)
    yield Save(entry)
    if not await standing(ctx, Kind.HOLD, entry):
        yield SetLabel(HOLD, False, because="it was lifted by hand")  # we may have put it back before we heard


@plugin.rule(on=OPEN_PULL_REQUESTS)
async def show(ctx: Context) -> Effects:
    if await standing(ctx, Kind.HOLD):
        yield SetLabel(HOLD, because="a hold is in force")
    elif ctx.item.has_label(HOLD):
        yield Save(await _unheard_hold(ctx))


@plugin.adopt(on=PULL_REQUESTS)
async def adopt(ctx: Context, past: Past) -> Effects:
    """The label says whether there is a hold, and the history says whose."""
    if not past.item.has_label(HOLD):
        return
    holds: list[Entry] = []
    for text, commands in past.texts():
        if removed_after(past, HOLD, text):
            continue
        for command in commands:
            if plugin.handler_of(command) is lift:
                holds.clear()
            elif plugin.handler_of(command) is hold:
                note = command.arguments["reason"]
                holds.append(grant(ctx, Kind.HOLD, Cause.COMMAND, Origin.of(text), note=note, adopted=True))
    if not holds and (added := past.added(HOLD)):
        holds.append(grant(ctx, Kind.HOLD, Cause.LABEL, added, adopted=True))
    for entry in holds:
        yield Save(entry)


async def _unheard_hold(ctx: Context) -> Entry:
    """Someone set the label, and no webhook said who. Its true date lets a lift that is still on its way end it."""
    if added := last_change(await facts.history(ctx), HOLD, added=True):
        entry = grant(ctx, Kind.HOLD, Cause.LABEL, added)
        if await standing(ctx, Kind.HOLD, entry):
            return entry
    return grant(ctx, Kind.HOLD, Cause.LABEL, Origin(actor=None, stamp=Stamp(ctx.item.updated_at)))
