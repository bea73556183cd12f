"""What a pool makes of the answer to its ticket, or of getting none."""

from dataclasses import replace
from datetime import timedelta

from prowbot.engine.plugin.effects import Emit
from prowbot.model.items import ItemRef
from prowbot.model.markdown import code
from prowbot.plugins.merge.merging.candidates import Stage, Turn
from prowbot.plugins.merge.tide import trials
from prowbot.plugins.merge.tide.desk import TICKET_GRACE, Desk
from prowbot.plugins.merge.tide.merger import merged_as
from prowbot.plugins.merge.tide.pools import Deed, Ticket
from prowbot.plugins.merge.tide.tasks import MergeEnded

RESTS = tuple(timedelta(seconds=seconds) for seconds in (0, 2, 5, 15, 30))  # after each miss


async def hear_answer(desk: Desk, ticket: Ticket, turn: Turn | None) -> None:
    if (not turn or turn.stage is Stage.MERGING) and desk.ctx.now < ticket.expires_at + TICKET_GRACE:
        return
    if turn and turn.stage is Stage.MERGING:
        turn = await _find_out(desk, ticket, turn)

    misses = desk.pool.misses
    desk.pool = replace(desk.pool, ticket=None, misses=0)
    if not turn:
        desk.note(Deed.PARKED, [ticket.number], "Its events are not being handled.")
        desk.skip(ticket.number)
    elif turn.refusal:
        desk.note(Deed.PARKED, [ticket.number], f"GitHub refused the merge: {code(turn.refusal)}.")
    elif turn.merge_sha:
        desk.note(Deed.MERGED, [ticket.number], f"As {code(turn.merge_sha[:12])}.")
        desk.skip(ticket.number)
        await trials.after_merge(desk, ticket.number, turn.merge_sha)
    else:
        _count_miss(desk, ticket, misses)


async def _find_out(desk: Desk, ticket: Ticket, turn: Turn) -> Turn:
    """It is too late for the merge to be sent, and its result has not been heard."""
    ref = ItemRef(desk.task.repo, ticket.number)
    commit = await merged_as(desk.ctx, ref, ticket.head_sha)
    ending = MergeEnded(ticket=ticket.id, head_sha=ticket.head_sha, base_ref=desk.task.branch, merge_sha=commit)
    desk.effects.append(Emit(ref, ending))
    return replace(turn, merge_sha=commit)


def _count_miss(desk: Desk, ticket: Ticket, earlier: int) -> None:
    """It would get the same ticket again at once. Meanwhile it keeps its place, so that a batch that passed stands."""
    unchanged = [each for each in desk.queue if (each.number, each.serial) == (ticket.number, ticket.serial)]
    if unchanged and earlier < len(RESTS):
        desk.pool = replace(desk.pool, misses=earlier + 1, rests_until=desk.ctx.now + RESTS[earlier])
    elif unchanged:
        why = f"{earlier + 1} tries in a row to merge it came to nothing."
        desk.park(unchanged[0], why, "See whether GitHub is working.")
