"""Starts and aborts a pull request's jobs in response to its events, and records their progress."""

from dataclasses import replace

from prowbot.api import (
    OPEN_PULL_REQUESTS,
    PULL_REQUESTS,
    Context,
    ConvertedToDraft,
    Effect,
    Effects,
    Event,
    Handlers,
    LabelAdded,
    Opened,
    Pushed,
    ReadyForReview,
    Reopened,
    Reply,
    Retargeted,
    Save,
    SetComment,
    StartTask,
    State,
    TaskFailed,
    facts,
)
from prowbot.engine.commands.replies import once
from prowbot.model.markdown import code
from prowbot.model.runs import RunState
from prowbot.plugins.jobs.runs.execution import RunProgressed
from prowbot.plugins.jobs.runs.record import Run, Withheld, newest
from prowbot.plugins.jobs.runs.results import abort_runs, apply_progress, current_runs, has_been_tested
from prowbot.plugins.jobs.trigger.code_trust import may_vouch, record_pusher, vouchers
from prowbot.plugins.jobs.trigger.options import TRUST
from prowbot.plugins.jobs.trigger.preparation import PrepareRuns, RunsPrepared
from prowbot.plugins.jobs.trigger.presubmits import OBSTACLE, job_request, start_automatic, start_prepared
from prowbot.plugins.jobs.trigger.selection import JobFilter
from prowbot.plugins.jobs.trigger.trust import (
    OK_TO_TEST,
    TriggerState,
    author_is_trusted,
    has_jobs,
    is_ok_to_test,
    is_trusted,
    pull_is_trusted,
    with_fresh_trust,
)
from prowbot.plugins.review.shared.ledger import GrantKind, active_grants

handlers = Handlers()

handlers.listen(Opened, Pushed, on=OPEN_PULL_REQUESTS)(record_pusher)


@handlers.listen(
    Opened,
    Reopened,
    ReadyForReview,
    Pushed,
    Retargeted,
    on=OPEN_PULL_REQUESTS,
    when=lambda ctx, _: has_jobs(ctx) or ctx.item.has_label(OK_TO_TEST),
    needs=[author_is_trusted],
)
async def on_new_code(ctx: Context, event: Event) -> Effects:
    trigger_state = await with_fresh_trust(ctx)
    if isinstance(event, Pushed) and await _keeps_ok_to_test(ctx, event, trigger_state):
        trigger_state = replace(trigger_state, ok_revision=ctx.revision)
    yield Save(trigger_state)

    if has_jobs(ctx) and not ctx.pull.draft and (trigger_state.author_trusted or is_ok_to_test(ctx, trigger_state)):
        yield start_automatic(ctx)
    else:
        yield SetComment(OBSTACLE, None)  # it was about earlier code


async def _keeps_ok_to_test(ctx: Context, push: Pushed, trigger_state: TriggerState) -> bool:
    """Return whether a trusted person pushed directly onto the commit that had `ok-to-test`.

    The push's own webhook is required: a missed push is attributed to whoever reopens or edits next, and one push can
    hide an earlier one.
    """
    if not ctx.options(TRUST).trust_ends_at_push or trigger_state.ok_revision != ctx.revision - 1:
        return False
    return ctx.origin.head == push.before != ctx.pull.head_sha and await is_trusted(ctx, ctx.actor)


@handlers.listen(
    LabelAdded, on=OPEN_PULL_REQUESTS, when=lambda ctx, event: event.label.lower() == "lgtm" and has_jobs(ctx)
)
async def on_lgtm(ctx: Context, event: LabelAdded) -> Effects:
    """Test a stranger's commit once when a trusted reviewer gives it an lgtm."""
    vouched = ctx.item.has_label("lgtm") and not ctx.moved_since
    if not vouched or ctx.pull.draft or await has_been_tested(ctx) or await pull_is_trusted(ctx):
        return
    reviewers = [ctx.actor]
    if ctx.is_bot(ctx.actor):  # the bot sets the label for any reviewer, trusted or not
        grants = await active_grants(ctx, GrantKind.LGTM)
        reviewers = [login for login, grant in grants.items() if grant.revision == ctx.revision]
    if any([await is_trusted(ctx, login) for login in reviewers]):
        yield start_automatic(ctx)


@handlers.rule(on=OPEN_PULL_REQUESTS)
async def restart_withheld(ctx: Context) -> Effects:
    """Start the jobs that were denied their secrets, once a writer has vouched for the commit.

    The withheld runs become aborted ones, so that this happens only once.
    """
    runs = await current_runs(ctx)
    withheld = [run for run in runs if run.needs_writer]
    if not withheld or ctx.pull.draft or not (writer := await _vouching_writer(ctx)):
        return
    for run in withheld:
        yield Save(replace(run, state=RunState.ABORTED, reason=f"It waited until {writer} vouched for the commit."))
    if names := tuple(run.job for run in newest(runs, ctx.pull.head_sha).values() if run.needs_writer):
        yield StartTask(replace(job_request(ctx, JobFilter.FAILED, names), asked_by=writer, url=None))


async def _vouching_writer(ctx: Context) -> str | None:
    """Find a writer who has vouched. Stored rights are checked first, so a reader's lgtm costs no request."""
    for login in await vouchers(ctx):
        if await facts.is_known_writer(ctx, login) and await may_vouch(ctx, login):
            return login
    return None


@handlers.listen(RunsPrepared)
async def on_prepared(ctx: Context, prepared: RunsPrepared) -> Effects:
    yield await start_prepared(ctx, prepared)


@handlers.listen(RunProgressed)
async def on_progress(ctx: Context, progress: RunProgressed) -> Effects:
    for effect in await apply_progress(ctx, progress):
        yield effect
        if isinstance(effect, Save) and isinstance(run := effect.record, Run) and run.withheld and run.request_url:
            yield _about_withheld(ctx, run)


def _about_withheld(ctx: Context, run: Run) -> Effect:
    """Answer a command once, however many of its jobs were withheld."""
    if run.needs_writer:
        why = (
            f"it uses secrets or private repositories. Someone with write access who has read "
            f"{ctx.pull.head_sha[:12]} can comment {code(run.rerun_command)}."
        )
    elif run.withheld is Withheld.CHANGED_HANDS:
        why = (
            "a repository that it uses was transferred, or has taken another's name. Once whoever runs this bot has "
            f"confirmed that in the config, comment {code(run.rerun_command)}."
        )
    else:
        why = f"{code(run.reason)}. Whoever runs this bot can add that in `prowbot.yaml`."
    who = f"@{run.requested_by} " if run.requested_by else ""
    return once(f"withheld {run.request_url} {run.head_sha}", f"{who}{code(run.job)} did not run, because {why}")


@handlers.listen(TaskFailed, when=lambda _, event: event.given_up)
async def on_failure(ctx: Context, failure: TaskFailed) -> Effects:
    if isinstance(task := failure.task, PrepareRuns):
        yield Reply(f"no job could be started: {code(failure.cause)}. `/retest` tries again.", to=task.asked_by)


@handlers.listen(Retargeted, ConvertedToDraft, on=PULL_REQUESTS)
async def abort_outdated(ctx: Context, event: Retargeted | ConvertedToDraft) -> Effects:
    if isinstance(event, ConvertedToDraft):
        effects = await abort_runs(ctx, "The pull request became a draft.", lambda run: True)
    else:
        effects = await abort_runs(ctx, "The base branch changed.", lambda run: run.base_ref != ctx.pull.base_ref)
    yield effects


@handlers.rule(on=PULL_REQUESTS)
async def abort_superseded(ctx: Context) -> Effects:
    if ctx.item.state is State.OPEN:
        effects = await abort_runs(ctx, "A newer commit was pushed.", lambda run: run.head_sha != ctx.pull.head_sha)
    else:
        effects = await abort_runs(ctx, f"The pull request was {ctx.item.state}.", lambda run: True)
    yield effects
