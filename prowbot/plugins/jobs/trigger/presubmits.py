"""The commands that start presubmits, and the steps before and after `preparation` in the pull request's lane."""

from dataclasses import replace
from functools import partial

from prowbot.api import (
    OPEN_PULL_REQUESTS,
    Context,
    Effect,
    Effects,
    Handlers,
    Refuse,
    Reply,
    SetComment,
    StartTask,
    State,
    facts,
    permission,
)
from prowbot.config.jobs import Job
from prowbot.engine.commands.parser import is_reversal
from prowbot.model.runs import Checkout, PullToTest
from prowbot.plugins.jobs.runs.execution import new_run
from prowbot.plugins.jobs.runs.record import Run, newest, next_sequence
from prowbot.plugins.jobs.runs.results import abort_runs, active_overrides, save_and_report
from prowbot.plugins.jobs.runs.secrets import secrets_of
from prowbot.plugins.jobs.trigger.code_trust import vouch
from prowbot.plugins.jobs.trigger.options import OPTIONS
from prowbot.plugins.jobs.trigger.preparation import PrepareRuns, RunsPrepared, WorkflowAction
from prowbot.plugins.jobs.trigger.selection import ALL, JobFilter, command_for
from prowbot.plugins.jobs.trigger.trust import (
    author_is_trusted,
    has_jobs,
    is_ok_to_test,
    is_trusted,
    load_trigger_state,
    pull_is_trusted,
    refuse_changed_head,
    trusted,
)
from prowbot.runners.options import RUNNERS

OBSTACLE = "checkout"  # the topic of the comment that says why jobs did not run
_NOTHING_TO_RUN = {
    JobFilter.AUTOMATIC: "no job runs by itself for these changes. `/test ?` lists those that you can ask for.",
    JobFilter.FAILED: "nothing has failed on this commit, so there is nothing to retest.",
    JobFilter.FAILED_REQUIRED: "nothing that is required has failed on this commit, so there is nothing to retest.",
    JobFilter.MANUAL_REQUIRED: "this branch has no required job that must be started by hand.",
}
MAX_NAMES = 50

handlers = Handlers()


@permission("anyone if the author is one of those or it has `ok-to-test`")
async def on_trusted_pulls(ctx: Context) -> bool:
    return await pull_is_trusted(ctx)


starts_jobs = partial(
    handlers.command, on=OPEN_PULL_REQUESTS, allow=trusted | on_trusted_pulls, needs=[facts.fresh_pull]
)


@starts_jobs("/test [JOBS...]")
async def test(ctx: Context, jobs: list[str]) -> Effects:
    """Run these jobs, whatever files changed. `/test all` runs the automatic ones, and `/test ?` lists all.

    Someone with write access who starts a job that has secrets lets this commit have them.
    """
    has_all = ALL in map(str.lower, jobs) and not any(map(is_reversal, jobs))
    if jobs in ([], ["?"]):
        yield start_for_command(ctx, JobFilter.LIST)
    elif has_all and len(jobs) == 1:
        yield await _start_if_trusted(ctx, JobFilter.AUTOMATIC, (ALL,), WorkflowAction.RERUN)
    elif len(jobs) > MAX_NAMES:
        yield Refuse(f"`/test` takes at most {MAX_NAMES} names, so nothing was started.")
    else:
        yield await _start_if_trusted(ctx, JobFilter.NAMED, tuple(jobs), WorkflowAction.RERUN if has_all else None)


@starts_jobs("/retest")
async def retest(ctx: Context) -> Effects:
    """Run the jobs that have failed, and the automatic ones that have not run."""
    yield await _start_if_trusted(ctx, JobFilter.FAILED, workflows=WorkflowAction.RERUN)


@starts_jobs("/retest-required")
async def retest_required(ctx: Context) -> Effects:
    """Like `/retest`, but without optional jobs."""
    yield await _start_if_trusted(ctx, JobFilter.FAILED_REQUIRED, workflows=WorkflowAction.RERUN)


@starts_jobs("/test-manual-required")
async def test_manual_required(ctx: Context) -> Effects:
    """Run the required jobs that never start by themselves."""
    yield await _start_if_trusted(ctx, JobFilter.MANUAL_REQUIRED)


async def _start_if_trusted(
    ctx: Context, job_filter: JobFilter, names: tuple[str, ...] = (), workflows: WorkflowAction | None = None
) -> Effect:
    if ctx.moved_since and not await pull_is_trusted(ctx):
        return refuse_changed_head(ctx)
    # `/retest` is typed by habit and by robots, so it says nothing about the code.
    vouches = not ctx.moved_since and job_filter not in (JobFilter.FAILED, JobFilter.FAILED_REQUIRED)
    return start_for_command(ctx, job_filter, names, workflows, vouches)


def job_request(
    ctx: Context, job_filter: JobFilter, names: tuple[str, ...] = (), workflows: WorkflowAction | None = None
) -> PrepareRuns:
    """Describe the jobs to prepare for the present head, on behalf of the event's actor."""
    return PrepareRuns(
        ref=ctx.item.ref,
        head_sha=ctx.pull.head_sha,
        base_ref=ctx.pull.base_ref,
        revision=ctx.revision,
        job_filter=job_filter,
        names=names,
        workflows=workflows if ctx.options(OPTIONS).trigger_github_workflows else None,
        asked_by=ctx.actor or None,
        url=ctx.origin.url,
    )


def start_for_command(
    ctx: Context,
    job_filter: JobFilter,
    names: tuple[str, ...] = (),
    workflows: WorkflowAction | None = None,
    vouches: bool = False,
) -> StartTask:
    return StartTask(replace(job_request(ctx, job_filter, names, workflows), wants_answer=True, vouches=vouches))


def start_automatic(ctx: Context, workflows: WorkflowAction | None = None) -> StartTask:
    """Prepare the automatic jobs, for an event rather than a command."""
    return StartTask(replace(job_request(ctx, JobFilter.AUTOMATIC, workflows=workflows), url=None))


async def start_prepared(ctx: Context, prepared: RunsPrepared) -> list[Effect]:
    """Start the prepared jobs, and reply if none starts or something went wrong."""
    asked = prepared.request
    answers = list(prepared.answers)
    effects: list[Effect] = []
    if asked.job_filter is JobFilter.LIST:
        answers += [_uncapitalised(prepared.obstacle)] if prepared.obstacle else []
    elif not await _is_still_wanted(ctx, asked):
        answers = ["no job was started, because the pull request changed just after you asked."]
    else:
        effects = await _new_runs(ctx, prepared)
        if asked.vouches and any(_may_need_writer(ctx, job) for job in prepared.jobs):
            effects += await vouch(ctx, asked.asked_by or "")
        if prepared.base_sha or prepared.obstacle:
            effects.append(SetComment(OBSTACLE, prepared.obstacle))
        if prepared.obstacle and not prepared.jobs:
            answers.append(_uncapitalised(prepared.obstacle))
        elif not (prepared.jobs or prepared.workflows or answers):
            answers.append(_why_nothing_ran(ctx, asked))

    should_reply = asked.wants_answer or (asked.workflows is WorkflowAction.APPROVE and prepared.answers)
    return effects + [Reply(answer, to=asked.asked_by) for answer in answers if should_reply]


async def run_on_base(ctx: Context, jobs: tuple[Job, ...], base_sha: str) -> list[Effect]:
    """Start jobs for the merge queue, which has chosen them and has checked that the code may run."""
    asked = replace(job_request(ctx, JobFilter.AUTOMATIC), asked_by=None, url=None)
    return await _new_runs(ctx, RunsPrepared(request=asked, base_sha=base_sha, jobs=jobs))


async def _is_still_wanted(ctx: Context, asked: PrepareRuns) -> bool:
    """Return False if the pull request moved, became a draft or lost `ok-to-test` while its jobs were prepared."""
    if asked.revision != ctx.revision or ctx.item.state is not State.OPEN or (ctx.pull.draft and not asked.url):
        return False
    trigger_state = await load_trigger_state(ctx)
    if asked.is_retest or trigger_state.author_trusted or is_ok_to_test(ctx, trigger_state):
        return True
    return await is_trusted(ctx, asked.asked_by or "") or await author_is_trusted(ctx)


def _may_need_writer(ctx: Context, job: Job) -> bool:
    """Whether the job has secrets, or can read another repository."""
    has_submodules = not job.skip_submodules and ctx.config.options(RUNNERS, "*").allowed_sources(ctx.repo)
    return bool(secrets_of(job.pod_spec) or job.extra_refs or job.clone_uri or has_submodules)


def _why_nothing_ran(ctx: Context, asked: PrepareRuns) -> str:
    if not (has_jobs(ctx) or ctx.options(OPTIONS).trigger_github_workflows):
        return "this repository has no jobs, and I rerun GitHub Actions only with `trigger_github_workflows`."
    return _NOTHING_TO_RUN.get(asked.job_filter, _NOTHING_TO_RUN[JobFilter.AUTOMATIC])


def _uncapitalised(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:]


async def _new_runs(ctx: Context, prepared: RunsPrepared) -> list[Effect]:
    asked, pull, runs = prepared.request, ctx.pull, await ctx.records(Run)
    tested = PullToTest(
        number=asked.ref.number, sha=pull.head_sha, author=ctx.item.author, title=ctx.item.title, head_ref=pull.head_ref
    )
    checkout = Checkout(repo=ctx.repo, base_ref=pull.base_ref, base_sha=prepared.base_sha, pulls=(tested,))

    under_way = {run.job: run for run in newest(runs, pull.head_sha).values() if not run.state.is_final}
    jobs = [job for job in prepared.jobs if not (job.name in under_way and _satisfies(under_way[job.name], prepared))]
    if asked.job_filter is JobFilter.AUTOMATIC and not asked.names:  # only `/test` ends a sticky override
        spared = {run.context for run in await active_overrides(ctx) if run.is_sticky}
        jobs = [job for job in jobs if job.context not in spared]

    names = {job.name for job in jobs}
    effects = await abort_runs(ctx, "A newer run took its place.", lambda run: run.job in names)
    for sequence, job in enumerate(jobs, next_sequence(runs)):
        run, task = new_run(job, asked.ref, checkout, ctx.config, ctx.now, ctx.web_url)
        run = replace(
            run, sequence=sequence, rerun_command=command_for(job), requested_by=asked.asked_by, request_url=asked.url
        )
        effects += [*save_and_report(ctx, run), task]
    return effects


def _satisfies(under_way: Run, prepared: RunsPrepared) -> bool:
    """Return whether an unfinished run serves this request. Only a new `/test` or a new base restarts a job."""
    asked = prepared.request
    if asked.job_filter in (JobFilter.FAILED, JobFilter.FAILED_REQUIRED):
        return True
    return under_way.request_url == asked.url if asked.url else under_way.base_sha == prepared.base_sha
