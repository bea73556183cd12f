"""A pool's next step: hear how a merge went, follow the trial, merge what is proven, or start a trial."""

from dataclasses import replace
from datetime import timedelta

from prowbot.engine.plugin.effects import Effects, Save, SetTimer, StartTask
from prowbot.engine.tasks.context import TaskContext
from prowbot.model.items import ItemRef
from prowbot.plugins.merge.merging.candidates import Candidate, Turn
from prowbot.plugins.merge.merging.options import TIDE
from prowbot.plugins.merge.merging.tasks import AdvancePool
from prowbot.plugins.merge.tide import trials
from prowbot.plugins.merge.tide.answers import hear_answer
from prowbot.plugins.merge.tide.desk import Desk
from prowbot.plugins.merge.tide.pools import Member, PoolRow, is_filling, load_pool, load_queue
from prowbot.plugins.merge.tide.proofs import Combination, combine, results_of, runs_jobs

MAX_BATCH = 50
FILL_WAIT = timedelta(seconds=2)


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


async def _go_on(desk: Desk) -> None:
    ctx, repo = desk.ctx, desk.task.repo
    if desk.options.status_only or not ctx.config.options(TIDE, repo).queries_for(repo):
        desk.queued = []
    if not runs_jobs(ctx, repo):
        await trials.drop(desk, "There are no jobs any more.")
        if ready := [candidate for candidate in desk.queue if candidate.is_clear]:
            desk.give_ticket(ready[0], None, "no job of ours is needed")
        return

    tip = await ctx.reader(repo).contents.tip(desk.task.branch) if desk.queue else None
    await trials.follow(desk, tip)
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
                desk.give_ticket(candidate, base, trials.proof_on(base))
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
        await trials.start_batch(desk, members, combination.jobs, tip)
    elif members:
        await trials.start_retest(desk, members[0], combination.jobs, tip)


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
