"""A pool's next step: hear how a merge went, follow the trial, merge what is proven, or start a trial."""

from dataclasses import replace
from datetime import timedelta

from prowbot.api import Effects, Emit, Handlers, ItemRef, Save, SetTimer, StartTask, TaskContext
from prowbot.model.markdown import code
from prowbot.plugins.merge.candidates import AdvancePool, Candidate, Stage, Turn
from prowbot.plugins.merge.config.options import TIDE
from prowbot.plugins.merge.tide import rounds
from prowbot.plugins.merge.tide.combinations import Combination, combine, results_of, runs_jobs
from prowbot.plugins.merge.tide.events import MergeEnded
from prowbot.plugins.merge.tide.merger import merged_as
from prowbot.plugins.merge.tide.pool_update import TICKET_GRACE, Desk
from prowbot.plugins.merge.tide.state import Deed, Member, PoolRow, Ticket, is_filling, load_pool, load_queue

MAX_BATCH = 50
FILL_WAIT = timedelta(seconds=2)
RESTS = tuple(timedelta(seconds=seconds) for seconds in (0, 2, 5, 15, 30))  # after each miss
handlers = Handlers()


@handlers.worker
async def tend_pool(ctx: TaskContext, task: AdvancePool) -> Effects:
    before = await ctx.query(lambda connection: load_pool(connection, task.repo, task.branch), indexed=True)
    # The answer is read before the queue, so that the queue shows whatever the answer has changed.
    turns = await ctx.records(Turn, ItemRef(task.repo, before.ticket.number)) if before.ticket else []
    is_idle = not (before.ticket or before.trial)
    if is_idle and await ctx.query(lambda connection: is_filling(connection, task.repo, task.branch)):
        yield SetTimer(
            f"fill {task.lane}", ctx.now + FILL_WAIT, StartTask(task)
        )  # a batch of a few would waste a round
        return
    queued = await ctx.query(lambda connection: load_queue(connection, task.repo, task.branch))
    desk = Desk(ctx, task, before, queued, began_at=ctx.now)
    desk.forget_old_skips()

    if before.ticket:
        await hear_answer(desk, before.ticket, next((turn for turn in turns if turn.ticket == before.ticket.id), None))
    if desk.pool.rests_until and desk.pool.rests_until <= ctx.now:
        desk.pool = replace(desk.pool, rests_until=None)
    if not (desk.pool.ticket or desk.pool.rests_until):
        await _go_on(desk)
    desk.set_alarm()

    if desk.pool != before:
        yield Save(PoolRow.of(task.branch, desk.pool), ref=desk.ref)
    for effect in desk.effects:
        yield effect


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
        await rounds.after_merge(desk, ticket.number, turn.merge_sha)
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


async def _go_on(desk: Desk) -> None:
    ctx, repo = desk.ctx, desk.task.repo
    if desk.options.status_only or not ctx.config.options(TIDE, repo).queries_for(repo):
        desk.queued = []
    if not runs_jobs(ctx, repo):
        await rounds.drop(desk, "There are no jobs any more.")
        if ready := [candidate for candidate in desk.queue if candidate.is_clear]:
            desk.give_ticket(ready[0], None, "no job of ours is needed")
        return

    tip = await ctx.reader(repo).contents.tip(desk.task.branch) if desk.queue else None
    await rounds.follow(desk, tip)
    trial = desk.pool.trial
    if not tip or desk.pool.ticket or (trial and trial.runs):
        return
    desk.pool = replace(desk.pool, suspects=tuple(map(Member.of, desk.find(desk.pool.suspects))))
    if not desk.pool.suspects:
        await _merge_what_is_proven(desk, tip)
    while not (desk.pool.ticket or desk.pool.trial) and (chosen := _next_to_test(desk)):
        await _test(desk, chosen, tip)


async def _merge_what_is_proven(desk: Desk, tip: str) -> None:
    base = tip if desk.options.retest_on_new_base else None
    trial = desk.pool.trial
    waiting = min((each.priority for each in desk.find(trial.members)), default=None) if trial else None
    for candidate in desk.queue:
        if not candidate.is_clear or (waiting is not None and candidate.priority > waiting):
            continue
        if runs := await desk.runs_of(Member.of(candidate), base):
            combination = await _combine(desk, [candidate], tip)
            if combination.members and results_of((job.name for job in combination.jobs), runs).passed:
                desk.give_ticket(candidate, base, rounds.proof_on(base))
                return


def _next_to_test(desk: Desk) -> list[Candidate]:
    if suspects := [candidate for candidate in desk.find(desk.pool.suspects) if candidate.is_clear]:
        return suspects[: max(len(suspects) // 2, 1)]
    idle = [candidate for candidate in desk.queue if not candidate.is_testing]
    fit = [candidate for candidate in idle if candidate.is_clear and candidate.is_trusted]
    limit = desk.ctx.config.options(TIDE, desk.task.repo).batch_limit(desk.task.repo)
    if limit < 0 or not fit or fit[0] is not idle[0] or not desk.options.retest_on_new_base:
        return idle[:1]
    return fit[: min(limit or MAX_BATCH, MAX_BATCH)]


async def _test(desk: Desk, chosen: list[Candidate], tip: str) -> None:
    """Ends with a trial or a ticket, or with fewer left to choose from."""
    combination = await _combine(desk, await _without_sticky_overrides(desk, chosen), tip)
    members = combination.members
    if len(members) > 1 and combination.jobs:
        await rounds.start_batch(desk, members, combination.jobs, tip)
    elif members:
        await rounds.start_retest(desk, members[0], combination.jobs, tip)


async def _without_sticky_overrides(desk: Desk, chosen: list[Candidate]) -> list[Candidate]:
    """A batch would run the job that a sticky override spares, so such a pull request is tested alone."""
    others = []
    for candidate in chosen:
        if not any(run.is_sticky for run in await desk.runs_of(Member.of(candidate), None)):
            others.append(candidate)
        elif not others:
            return [candidate]
    return others


async def _combine(desk: Desk, candidates: list[Candidate], tip: str) -> Combination:
    combination = await combine(desk.ctx, candidates, tip)
    for candidate in candidates:
        if candidate.number in combination.unfit:
            desk.park(candidate, *combination.unfit[candidate.number])
    return combination
