"""Sets a pull request aside for a while, so that the next can go on."""

from dataclasses import replace
from datetime import timedelta

from prowbot.engine.plugin.context import Context
from prowbot.engine.plugin.effects import Save
from prowbot.model.effects import Effect, SetComment
from prowbot.plugins.merge.merging.candidates import Candidate, candidate_of

TOPIC = "merge"
LONG = timedelta(hours=1)
BRIEF = timedelta(seconds=15)
FOR_BUGZILLA = timedelta(minutes=5)
UNSETTLED = "Events about it are still being handled."


async def park(ctx: Context, why: str, remedy: str) -> list[Effect]:
    candidate = replace(await candidate_of(ctx), parked_why=why, parked_remedy=remedy, parked_until=ctx.now + LONG)
    again = "It is tried again after a push, a review or an hour, or at once if someone comments `/requeue`."
    return [Save(candidate), SetComment(TOPIC, f"@{ctx.item.author} this has not merged. {why} {remedy}\n\n{again}")]


async def park_briefly(ctx: Context) -> Save:
    return await _park_quietly(ctx, UNSETTLED, "It is tried again once they have been.", BRIEF)


async def park_for_bugzilla(ctx: Context) -> Save:
    why = "Its bug could not be read from Bugzilla before the merge."
    return await _park_quietly(ctx, why, "It is tried again in a few minutes.", FOR_BUGZILLA)


async def _park_quietly(ctx: Context, why: str, remedy: str, wait: timedelta) -> Save:
    return Save(replace(await candidate_of(ctx), parked_why=why, parked_remedy=remedy, parked_until=ctx.now + wait))


async def unpark(ctx: Context) -> Save:
    return Save(unparked(await candidate_of(ctx)))


def unparked(candidate: Candidate) -> Candidate:
    return replace(candidate, parked_why=None, parked_remedy="", parked_until=None)
