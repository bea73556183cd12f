"""Starts a batch or a retest, and acts on how it ends. A failed batch leaves suspects, which are halved."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from prowbot.api import Emit, ItemRef, Save
from prowbot.config.jobs import Job
from prowbot.engine.state.item_state import load_state
from prowbot.model.markdown import code, code_listing, listing
from prowbot.model.runs import Checkout, JobKind, PullToTest, RunState
from prowbot.plugins.jobs.ci.running import RunProgressed, new_run, news_of
from prowbot.plugins.jobs.ci.runs import Run, find_run
from prowbot.plugins.merge.candidates import Candidate
from prowbot.plugins.merge.tide.combinations import is_merge_of, results_of
from prowbot.plugins.merge.tide.events import FailedInBatch, RetestOnBase
from prowbot.plugins.merge.tide.pool_update import Desk
from prowbot.plugins.merge.tide.state import Deed, Member, Trial, load_queue


async def start_batch(desk: Desk, members: Sequence[Candidate], jobs: Sequence[Job], tip: str) -> None:
    ctx, runs = desk.ctx, []
    pulls = tuple([await _to_test(desk, member) for member in members])
    checkout = Checkout(repo=desk.task.repo, base_ref=desk.task.branch, base_sha=tip, pulls=pulls)
    for job in jobs:
        run, start = new_run(job, desk.ref, checkout, ctx.config, ctx.now, ctx.services.github.web_url)
        desk.effects += [Save(replace(run, kind=JobKind.BATCH, context=None, head_sha=None), ref=desk.ref), start]
        runs.append(run.run)
    _begin(desk, members, jobs, tip, runs)


async def _to_test(desk: Desk, candidate: Candidate) -> PullToTest:
    state = await desk.ctx.query(partial(load_state, ref=ItemRef(candidate.repo, candidate.number)))
    assert state
    item = state.snapshot.item
    head_ref = item.pull.head_ref if item.pull else ""
    return PullToTest(
        number=candidate.number, sha=candidate.head_sha, author=item.author, title=item.title, head_ref=head_ref
    )


async def start_retest(desk: Desk, candidate: Candidate, jobs: Sequence[Job], tip: str) -> None:
    base = tip if desk.options.retest_on_new_base else None
    results = results_of((job.name for job in jobs), await desk.runs_of(Member.of(candidate), base))
    if results.failed:
        desk.park(candidate, f"{code_listing(results.failed)} must pass before a merge.", "Comment `/retest`.")
    elif results.passed and candidate.is_clear:
        desk.give_ticket(candidate, base if jobs else None, proof_on(base) if jobs else "it needs no job of ours")
    elif results.passed and await _has_changed(desk, candidate):
        desk.skip(candidate.number)  # its jobs have ended since the queue was read, which tends the pool again
    elif results.passed:
        desk.park(candidate, "It owes a job that its changes do not seem to call for.", "Comment `/test all`.")
    else:
        missing = tuple(job for job in jobs if job.name in results.missing)
        news = RetestOnBase(head_sha=candidate.head_sha, base_ref=candidate.base_ref, base_sha=tip, jobs=missing)
        desk.effects.append(Emit(ItemRef(candidate.repo, candidate.number), news))
        _begin(desk, [candidate], jobs, tip, [])


async def _has_changed(desk: Desk, candidate: Candidate) -> bool:
    queued = await desk.ctx.query(lambda connection: load_queue(connection, candidate.repo, candidate.base_ref))
    return not any((each.number, each.serial) == (candidate.number, candidate.serial) for each in queued)


def _begin(desk: Desk, members: Sequence[Candidate], jobs: Sequence[Job], tip: str, runs: Sequence[str]) -> None:
    now = desk.ctx.now
    trial = Trial(
        members=tuple(map(Member.of, members)),
        base_sha=tip,
        jobs=tuple(job.name for job in jobs),
        runs=tuple(runs),
        started_at=now,
        deadline=now + desk.options.check_timeout + max(job.timeout for job in jobs),
    )
    desk.pool = replace(desk.pool, trial=trial)
    narrowing = ", to find what failed a batch" if desk.pool.suspects else ""
    desk.note(Deed.TESTING, (member.number for member in members), f"On {code(tip[:12])}{narrowing}.", runs)


async def follow(desk: Desk, tip: str | None) -> None:
    if trial := desk.pool.trial:
        await (_follow_batch if trial.runs else _follow_retest)(desk, trial, tip)


async def _follow_batch(desk: Desk, trial: Trial, tip: str | None) -> None:
    members = [candidate for candidate in desk.find(trial.members) if candidate.is_clear]
    results = results_of(trial.jobs, await _batch_runs(desk, trial))
    if gone := {member.number for member in trial.members} - {candidate.number for candidate in members}:
        await drop(desk, f"{_numbers(sorted(gone))} left the queue.")
    elif tip != trial.base_sha:
        await drop(desk, "The branch moved.")
    elif results.passed:
        if not trial.proof:
            company = _numbers([member.number for member in trial.members])
            trial = replace(trial, proof=f"a batch of {company} has passed on {trial.base_sha[:12]}")
            desk.pool = replace(desk.pool, trial=trial)
            desk.note(Deed.PASSED, (member.number for member in trial.members), runs=trial.runs)
        desk.give_ticket(members[0], tip, trial.proof or "")
    elif results.failed or desk.ctx.now >= trial.deadline:
        why = f"{code_listing(results.failed)} failed." if results.failed else "Its jobs did not end in time."
        await drop(desk, why, Deed.FAILED)
        desk.pool = replace(desk.pool, suspects=trial.members)


async def _follow_retest(desk: Desk, trial: Trial, tip: str | None) -> None:
    (member,) = trial.members
    base = trial.base_sha if desk.options.retest_on_new_base else None
    runs = await desk.runs_of(member, base)
    results, queued = results_of(trial.jobs, runs), desk.find(trial.members)
    if results.failed:
        await drop(desk, f"{code_listing(results.failed)} failed.", Deed.FAILED)
        if not any(candidate.is_clear for candidate in queued):  # else the job blocks nothing, and it is parked next
            desk.skip(member.number)
        if member in desk.pool.suspects:
            # A job that was denied its secrets has not run, and the comment about failed jobs says what to do.
            if failed := results_of(trial.jobs, (run for run in runs if not run.is_withheld)).failed:
                blame = FailedInBatch(head_sha=member.head_sha, failed=tuple(failed))
                desk.effects.append(Emit(ItemRef(desk.task.repo, member.number), blame))
            desk.pool = replace(desk.pool, suspects=())
    elif not queued:
        await drop(desk, "It left the queue.")
    elif base and tip != base:
        await drop(desk, "The branch moved.")
    elif results.passed and queued[0].is_clear:
        await drop(desk, "", Deed.PASSED)
        desk.give_ticket(queued[0], base, proof_on(base))
    elif desk.ctx.now >= trial.deadline:
        await drop(desk, "Its jobs did not end in time.", Deed.FAILED)
        late = code_listing([*results.missing, *results.running]) or "A job"
        desk.park(queued[0], f"{late} did not end in time.", "See whether the runner is working.")


async def after_merge(desk: Desk, number: int, merge_sha: str) -> None:
    """GitHub merges onto whatever the branch holds, so the rest of a batch goes on only from the files foreseen."""
    trial = desk.pool.trial
    if not (trial and trial.members[0].number == number):
        return
    merged, *rest = trial.members
    desk.pool = replace(desk.pool, trial=replace(trial, members=tuple(rest), base_sha=merge_sha) if rest else None)
    if rest and not await is_merge_of(desk.ctx, desk.task, merge_sha, trial.base_sha, merged):
        await drop(desk, "The branch moved.")


async def drop(desk: Desk, why: str, deed: Deed = Deed.DROPPED) -> None:
    if not (trial := desk.pool.trial):
        return
    for run in await _batch_runs(desk, trial):
        if not run.state.is_final:
            ending = RunProgressed(run=run.run, state=RunState.ABORTED, at=desk.ctx.now, reason="Its batch has ended.")
            desk.effects.append(news_of(desk.ref, ending))
    desk.note(deed, (member.number for member in trial.members), why, trial.runs)
    desk.pool = replace(desk.pool, trial=None)


def proof_on(base_sha: str | None) -> str:
    return f"the jobs that it needs have passed{f' on {base_sha[:12]}' if base_sha else ''}"


async def _batch_runs(desk: Desk, trial: Trial) -> list[Run]:
    return await desk.ctx.query(lambda db: [run for each in trial.runs if (run := find_run(db, each))])


def _numbers(numbers: Sequence[int]) -> str:
    return listing([f"#{number}" for number in numbers])
