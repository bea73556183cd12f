"""Asks for a pull request's jobs to be prepared, and starts them once they are."""

from dataclasses import replace

from prowbot.engine.context import Context
from prowbot.engine.errands import Start
from prowbot.model.effects import Effect, Reply, SetComment
from prowbot.model.items import State
from prowbot.model.runs import Checkout, PullToTest
from prowbot.plugins.ci.results import aborted, reported
from prowbot.plugins.ci.running import new_run
from prowbot.plugins.ci.runs import Run, newest, next_sequence
from prowbot.plugins.trigger.options import OPTIONS
from prowbot.plugins.trigger.preparing import PrepareRuns, RunsPrepared, Workflows
from prowbot.plugins.trigger.selection import Wish

_NOTHING_TO_RUN = {
    Wish.AUTOMATIC: "no job runs by itself for these changes. `/test ?` lists those that you can ask for.",
    Wish.FAILED: "nothing has failed on this commit, so there is nothing to retest.",
    Wish.FAILED_REQUIRED: "nothing that is required has failed on this commit, so there is nothing to retest.",
    Wish.MANUAL_REQUIRED: "this branch has no required job that must be started by hand.",
}


def request(ctx: Context, wish: Wish, names: tuple[str, ...] = (), workflows: Workflows | None = None) -> PrepareRuns:
    return PrepareRuns(
        ref=ctx.item.ref,
        head_sha=ctx.pull.head_sha,
        base_ref=ctx.pull.base_ref,
        revision=ctx.revision,
        wish=wish,
        names=names,
        workflows=workflows if ctx.options(OPTIONS).trigger_github_workflows else None,
        asked_by=ctx.origin.actor,
        url=ctx.origin.url,
    )


def commanded(ctx: Context, wish: Wish, names: tuple[str, ...] = (), workflows: Workflows | None = None) -> Start:
    return Start(replace(request(ctx, wish, names, workflows), wants_answer=True))


async def start(ctx: Context, prepared: RunsPrepared) -> list[Effect]:
    asked = prepared.request
    answers = list(prepared.answers)
    effects: list[Effect] = []
    if asked.revision != ctx.revision or ctx.item.state is not State.OPEN:
        answers = ["no job was started, because the pull request changed just after you asked."]
    else:
        effects = await _new_runs(ctx, prepared)
        if prepared.base_sha or prepared.obstacle:
            effects.append(SetComment("checkout", prepared.obstacle))
        if prepared.obstacle and not prepared.jobs:
            answers.append(prepared.obstacle[0].lower() + prepared.obstacle[1:])
        elif not (prepared.jobs or prepared.workflows or answers):
            answers.append(_NOTHING_TO_RUN.get(asked.wish, _NOTHING_TO_RUN[Wish.AUTOMATIC]))

    speaks = asked.wants_answer or (asked.workflows is Workflows.APPROVE and prepared.answers)
    return effects + [Reply(answer, to=asked.asked_by) for answer in answers if speaks]


async def _new_runs(ctx: Context, prepared: RunsPrepared) -> list[Effect]:
    asked, pull, runs = prepared.request, ctx.pull, await ctx.records(Run)
    tested = PullToTest(
        number=asked.ref.number, sha=pull.head_sha, author=ctx.item.author, title=ctx.item.title, head_ref=pull.head_ref
    )
    checkout = Checkout(repo=ctx.repo, base_ref=pull.base_ref, base_sha=prepared.base_sha, pulls=(tested,))

    under_way = {run.job: run for run in newest(runs, pull.head_sha).values() if not run.state.is_final}
    is_retest = asked.wish in (Wish.FAILED, Wish.FAILED_REQUIRED)
    # A job that another line of the same comment has started, or an earlier retest, is left to run.
    jobs = [
        job
        for job in prepared.jobs
        if job.name not in under_way or not (is_retest or (asked.url and under_way[job.name].request_url == asked.url))
    ]

    names = {job.name for job in jobs}
    effects = await aborted(ctx, "A newer run took its place.", lambda run: run.job in names)
    for sequence, job in enumerate(jobs, next_sequence(runs)):
        run, errand = new_run(job, asked.ref, checkout, ctx.config, ctx.now, ctx.web_url)
        effects += reported(ctx, replace(run, sequence=sequence, requested_by=asked.asked_by, request_url=asked.url))
        effects.append(errand)
    return effects
