"""What the next sweeps of a repository would do, if nobody did anything."""

from dataclasses import dataclass
from datetime import datetime

from prowbot.github import Reader
from prowbot.model.items import ItemSummary
from prowbot.plugins.triage.lifecycle.options import Policy
from prowbot.plugins.triage.lifecycle.stages import Move, latest_move, next_move
from prowbot.plugins.triage.lifecycle.sweep import Survey, candidates


@dataclass(frozen=True, slots=True)
class Foreseen:
    item: ItemSummary
    move: Move
    at: datetime  # later than the move is due, where the ceiling holds it back


@dataclass(frozen=True, slots=True)
class Forecast:
    moves: list[Foreseen]
    open: int
    left_alone: int
    overdue: int  # at the least


async def forecast(github: Reader, policy: Policy, bot: str, now: datetime, limit: int) -> Forecast:
    """Reads the timelines of up to twice `limit` items: the soonest due, and those that bots may have kept awake."""
    items = {item.number: item for item in await github.backlog.open_items()}
    latest = {item: move.due for item in items.values() if (move := latest_move(item, policy))}
    sure, doubtful = candidates(Survey(now, now, items), policy, now)
    soonest = sorted(latest, key=latest.__getitem__)

    moves = {}
    for item in dict.fromkeys([*sure[:limit], *doubtful[:limit], *soonest[: limit if len(sure) < limit else 0]]):
        if move := next_move(item, await github.backlog.timeline(item), policy, bot):
            moves[item] = move

    foreseen: list[Foreseen] = []
    for item in sorted(moves, key=lambda item: max(moves[item].due, now))[:limit]:
        room_at = foreseen[-policy.ceiling].at + policy.every if len(foreseen) >= policy.ceiling else now
        foreseen.append(Foreseen(item, moves[item], max(moves[item].due, room_at)))
    overdue = {*sure, *(item for item, move in moves.items() if move.due <= now)}
    return Forecast(foreseen, len(items), len(items) - len(latest), len(overdue))
