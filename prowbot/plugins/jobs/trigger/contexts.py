"""Builds a handler's context outside the pull request's lane, so that pages and workers can ask what handlers ask."""

from functools import partial

from prowbot.api import Context, ItemRef, Origin
from prowbot.engine.events.evaluate import load_item
from prowbot.engine.events.plan import Plan
from prowbot.engine.outbox.outbox import expected_item
from prowbot.engine.plugin.context import EventScope
from prowbot.engine.services import Services
from prowbot.model.events import EventOrder


async def context_of(services: Services, ref: ItemRef, afresh: bool = False) -> Context | None:
    """None for a pull request that we have no record of. With `afresh`, its head and base are read from GitHub."""
    loaded = await services.database.read(partial(load_item, ref=ref))
    if not (state := loaded.state):
        return None
    reader = services.github.reader(ref.repo)
    snapshot = state.snapshot.refreshed(await reader.items.pull(ref.number)) if afresh else state.snapshot
    plan = Plan(expected_item(snapshot, loaded.sent), loaded.sent, state.decided, state.joined_late)
    scope = EventScope(services, reader, await services.github.login(), snapshot, plan)
    return Context(scope, Origin(actor=None, stamp=EventOrder(services.clock.now())))
