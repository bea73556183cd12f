"""Retests a pull request that lacks nothing but a passing check, a few times for each commit."""

from dataclasses import replace

from prowbot.api import (
    OPEN_PULL_REQUESTS,
    Context,
    Effect,
    Effects,
    Handlers,
    Save,
    StartTask,
    TaskFailed,
    WorkflowEnded,
)
from prowbot.engine.commands.replies import once
from prowbot.model.checks import CheckSource
from prowbot.model.markdown import code_listing, count
from prowbot.plugins.jobs.runs.outside_checks import outside_checks
from prowbot.plugins.jobs.runs.record import FAILED, Run
from prowbot.plugins.jobs.runs.results import counted_runs, has_been_tested, runs_jobs
from prowbot.plugins.jobs.trigger.options import OPTIONS, RETEST
from prowbot.plugins.jobs.trigger.preparation import PrepareRuns, RunsPrepared, WorkflowAction
from prowbot.plugins.jobs.trigger.presubmits import job_request
from prowbot.plugins.jobs.trigger.selection import JobFilter
from prowbot.plugins.jobs.trigger.trust import TriggerState, has_jobs, is_ok_to_test, load_trigger_state
from prowbot.plugins.merge.requirements import blocks_by_convention, requirements_of

STOPPED = -1  # in place of the count of retests, once the retester has said that it stops

handlers = Handlers()


@handlers.listen(
    WorkflowEnded, on=OPEN_PULL_REQUESTS, when=lambda ctx, _: ctx.options(OPTIONS).trigger_github_workflows
)
async def record_workflow(ctx: Context, ended: WorkflowEnded) -> Effects:
    if ended.sha == ctx.pull.head_sha:
        state = await load_trigger_state(ctx)
        others = [name for name in state.failed_workflows if name != ended.name]
        yield Save(replace(state, failed_workflows=[*others, ended.name] if ended.failed else others))


@handlers.listen(RunsPrepared, when=lambda ctx, prepared: prepared.request.head_sha == ctx.pull.head_sha)
async def record_rerun(ctx: Context, prepared: RunsPrepared) -> Effects:
    """Update the failed workflows and the count of retests once a rerun has been prepared."""
    state = await load_trigger_state(ctx)
    if not prepared.request.is_retest or prepared.jobs or prepared.workflows:
        still_failed = [name for name in state.failed_workflows if name not in prepared.workflows]
        retesting = state.retesting and not prepared.request.is_retest
        yield Save(replace(state, failed_workflows=still_failed, retesting=retesting))
        return

    # Nothing was rerun. If someone else retested first, this try is not counted. Otherwise retrying is useless.
    state = replace(state, failed_workflows=[], retesting=False, retests=max(state.retests - 1, 0))
    is_stuck = prepared.answers or any(run.state in FAILED for run in await _required_runs(ctx))
    if is_stuck and prepared.request.revision == ctx.revision:
        cause = prepared.obstacle or " ".join(prepared.answers) or "The jobs that failed are no longer defined."
        yield _stop(ctx, state, f"nothing could be rerun. {cause}")
    else:
        yield Save(state)


@handlers.listen(TaskFailed, when=lambda _, e: e.given_up and isinstance(e.task, PrepareRuns) and e.task.is_retest)
async def stop_after_failure(ctx: Context, failure: TaskFailed) -> Effects:
    """Stop retesting without a comment, because `presubmits` has already reported the failure."""
    state = await load_trigger_state(ctx)
    if state.retesting:
        yield Save(replace(state, retesting=False, retests=STOPPED))


@handlers.rule(on=OPEN_PULL_REQUESTS)
async def retest(ctx: Context) -> Effects:
    options = ctx.options(RETEST)
    if not (options and options.enabled and _is_otherwise_ready(ctx)) or ctx.pull.draft:
        return
    state = await load_trigger_state(ctx)
    required, workflows = await _required_runs(ctx), await _blocking_workflows(ctx, state)
    failed = sorted([run.job for run in required if run.state in FAILED] + workflows)
    if not failed or state.retesting or state.retests == STOPPED or not all(run.state.is_final for run in required):
        return
    if any(run.withheld for run in required):
        return  # the job was not allowed to start, and a retest would not be either
    if has_jobs(ctx) and not (state.author_trusted or is_ok_to_test(ctx, state) or await has_been_tested(ctx)):
        return  # a failed workflow must not start the bot's jobs on code that nobody has vouched for

    if state.retests < options.max_per_commit:
        yield Save(replace(state, retests=state.retests + 1, retesting=True))
        task = job_request(ctx, JobFilter.FAILED_REQUIRED, workflows=WorkflowAction.RERUN if workflows else None)
        yield StartTask(replace(task, asked_by=None, url=None, is_retest=True), background=True)
    elif state.retests:
        why = f"after {count(state.retests, 'retest')}, {code_listing(failed)} still failed."
        yield _stop(ctx, state, f"{why} Push a fix, or comment `/retest-required` to try again.")


def _stop(ctx: Context, state: TriggerState, why: str) -> list[Effect]:
    head = ctx.pull.head_sha
    message = once(f"retests {head}", f"I have stopped retesting {head[:12]}: {why}")
    return [Save(replace(state, retests=STOPPED)), message]


async def _required_runs(ctx: Context) -> list[Run]:
    """Return the runs that a merge requires, or none if nothing has failed, which spares asking GitHub."""
    runs = await counted_runs(ctx)
    if not (any(run.state in FAILED for run in runs) or (await load_trigger_state(ctx)).failed_workflows):
        return []
    requirements = await requirements_of(ctx)
    return [run for run in runs if run.context and requirements.must_pass(run.context, run.required)]


async def _blocking_workflows(ctx: Context, state: TriggerState) -> list[str]:
    """Return the failed workflows, less those that are overridden, are optional, or have failed in optional jobs."""
    if not state.failed_workflows:
        return []
    checks = await outside_checks(ctx, complete=True)
    unmet = list((await requirements_of(ctx)).unmet(checks, runs_jobs(ctx)))
    workflows = [check for check in checks if check.source is CheckSource.WORKFLOW]
    blocking = {each.name for each in workflows if each in unmet or any(job.is_job_of(each) for job in unmet)}
    return [name for name in state.failed_workflows if name in blocking]


def _is_otherwise_ready(ctx: Context) -> bool:
    item, enabled = ctx.item, ctx.config.plugins_for(ctx.repo)
    blocked = any(blocks_by_convention(label, ctx.config.declared_labels, enabled) for label in item.labels)
    return item.has_label("lgtm") and item.has_label("approved") and not blocked
