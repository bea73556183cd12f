"""Sets a pull request aside for a while, so that the next can go on."""

from dataclasses import replace
from datetime import timedelta

from prowbot.engine.context import Context
from prowbot.engine.plan import Save
from prowbot.model.effects import Effect, SetComment
from prowbot.plugins.merging.candidates import candidate_of

TOPIC = "merge"
LONG = timedelta(hours=1)
BRIEF = timedelta(seconds=15)
UNSETTLED = "Events about it are still being handled."


async def park(ctx: Context, why: str, remedy: str) -> list[Effect]:
    candidate = replace(await candidate_of(ctx), parked_why=why, parked_remedy=remedy, parked_until=ctx.now + LONG)
    again = "It is tried again after a push, a review or an hour, or at once if someone comments `/requeue`."
    return [Save(candidate), SetComment(TOPIC, f"@{ctx.item.author} this has not merged. {why} {remedy}\n\n{again}")]


async def park_briefly(ctx: Context) -> Save:
    candidate, remedy = await candidate_of(ctx), "It is tried again once they have been."
    return Save(replace(candidate, parked_why=UNSETTLED, parked_remedy=remedy, parked_until=ctx.now + BRIEF))


async def unpark(ctx: Context) -> Save:
    return Save(replace(await candidate_of(ctx), parked_why=None, parked_remedy="", parked_until=None))
