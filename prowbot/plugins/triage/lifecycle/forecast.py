"""What the next sweeps of a repository would do, if nobody did anything."""

from dataclasses import dataclass
from datetime import datetime

from prowbot.github import Reader
from prowbot.model.items import ItemSummary
from prowbot.plugins.triage.lifecycle.options import Policy
from prowbot.plugins.triage.lifecycle.stages import Move, latest_move, next_move
from prowbot.plugins.triage.lifecycle.sweep import SweepCache, _candidates


@dataclass(frozen=True, slots=True)
class PlannedMove:
    item: ItemSummary
    move: Move
    at: datetime  # later than the move is due, where the ceiling holds it back


@dataclass(frozen=True, slots=True)
class Forecast:
    moves: list[PlannedMove]
    open: int
    left_alone: int
    overdue: int  # at the least


async def forecast(github: Reader, policy: Policy, bot: str, now: datetime, limit: int) -> Forecast:
    """Reads the timelines of up to twice `limit` items: the soonest due, and those that bots may have kept awake."""
    items = {item.number: item for item in await github.backlog.open_items()}
    latest = {item: move.due for item in items.values() if (move := latest_move(item, policy))}
    certain, possible = _candidates(SweepCache(now, now, items), policy, now)
    soonest = sorted(latest, key=latest.__getitem__)

    moves = {}
    for item in dict.fromkeys([*certain[:limit], *possible[:limit], *soonest[: limit if len(certain) < limit else 0]]):
        if move := next_move(item, await github.backlog.timeline(item), policy, bot):
            moves[item] = move

    planned: list[PlannedMove] = []
    for item in sorted(moves, key=lambda item: max(moves[item].due, now))[:limit]:
        room_at = planned[-policy.ceiling].at + policy.every if len(planned) >= policy.ceiling else now
        planned.append(PlannedMove(item, moves[item], max(moves[item].due, room_at)))
    overdue = {*certain, *(item for item, move in moves.items() if move.due <= now)}
    return Forecast(planned, len(items), len(items) - len(latest), len(overdue))
