"""Keeps, for each pull request, the list of what stands between it and a merge."""

from prowbot.engine.access import PULL_REQUESTS
from prowbot.engine.context import Context
from prowbot.engine.plan import Save
from prowbot.engine.plugin import Effects, Plugin
from prowbot.model.items import State
from prowbot.plugins.blockers.checks import find_blockers
from prowbot.plugins.blockers.situation import situation_of
from prowbot.plugins.blockers.standing import Standing
from prowbot.plugins.merging.options import TIDE
from prowbot.plugins.merging.protection import BRANCH_PROTECTION

plugin = Plugin("blockers", __doc__, options=[TIDE, BRANCH_PROTECTION], always_on=True)


@plugin.rule(on=PULL_REQUESTS)
async def sum_up(ctx: Context) -> Effects:
    if ctx.item.state is State.OPEN:
        situation = await situation_of(ctx)
        yield Save(Standing.of(ctx.item, find_blockers(situation), situation.awaited))
    else:
        yield Save(Standing.of(ctx.item, [], frozenset()))
