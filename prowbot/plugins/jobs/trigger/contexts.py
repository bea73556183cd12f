"""Builds a handler's context outside the pull request's lane, so that pages and workers can ask what handlers ask."""

from functools import partial

from prowbot.engine.events.evaluate import load_known
from prowbot.engine.events.plan import Plan
from prowbot.engine.outbox.outbox import as_it_will_be
from prowbot.engine.plugin.context import Context, Scene
from prowbot.engine.services import Services
from prowbot.model.events import Origin, Stamp
from prowbot.model.items import ItemRef


async def context_of(services: Services, ref: ItemRef, afresh: bool = False) -> Context | None:
    """None for a pull request that we have no record of. With `afresh`, its head and base are read from GitHub."""
    known = await services.database.read(partial(load_known, ref=ref))
    if not (belief := known.belief):
        return None
    reader = services.github.reader(ref.repo)
    snapshot = belief.snapshot.refreshed(await reader.items.pull(ref.number)) if afresh else belief.snapshot
    plan = Plan(as_it_will_be(snapshot, known.sent), known.sent, belief.decided, belief.joined_late)
    scene = Scene(services, reader, await services.github.login(), snapshot, plan)
    return Context(scene, Origin(actor=None, stamp=Stamp(services.clock.now())))
