"""The Abort and Rerun buttons on a run's page. Both only queue a task in the lane that owns the run."""

from functools import partial

from aiohttp import web

from prowbot.api import Access, ActionResult, Emit, ItemRef, PageRequest, Pages
from prowbot.engine.shadow.options import is_shadowed
from prowbot.model.runs import JobKind, RunState
from prowbot.plugins.jobs.runs.access import run_of
from prowbot.plugins.jobs.runs.execution import RunProgressed, progress_effect
from prowbot.plugins.jobs.runs.pages import RUN
from prowbot.plugins.jobs.runs.record import Run
from prowbot.plugins.jobs.trigger.reruns import (
    RerunPeriodic,
    RerunPostsubmit,
    RerunRequested,
    is_under_way,
    may_rerun,
    reason_not_to_rerun,
)
from prowbot.plugins.jobs.trigger.withholding import context_of
from prowbot.queue import QueuedTask

pages = Pages(__package__)


@pages.action(RUN + "/abort")
async def abort(request: PageRequest) -> ActionResult:
    run = await run_of(request)
    if run.state.is_final:
        raise web.HTTPConflict(text="This run has already ended.")
    if run.number:
        _require_plugin(request, run)
    ref = ItemRef(run.repo, run.number)
    reason = f"Stopped by {request.viewer.name}."
    effect = progress_effect(ref, RunProgressed(run=run.run, state=RunState.ABORTED, at=request.now, reason=reason))
    task = effect.queued() if isinstance(effect, Emit) else effect.task.queued()
    return ActionResult(
        f"abort run {run.run}", "The run is being aborted.", ref, tasks=[task], redirect=f"/runs/{run.run}"
    )


@pages.action(RUN + "/rerun", Access.SIGNED_IN)
async def rerun(request: PageRequest) -> ActionResult:
    run = await run_of(request)
    if run.kind is JobKind.TERRAFORM:
        raise web.HTTPConflict(text="Terraform runs only from its pull request. Comment `/terraform plan` there.")
    if run.repo:
        _require_plugin(request, run)
    if run.repo and is_shadowed(request.config, run.repo):
        raise web.HTTPConflict(text=f"Nothing was rerun, because {run.repo} is in shadow mode.")
    if run.kind is JobKind.BATCH:
        raise web.HTTPConflict(text="The merge queue tests a batch again by itself, if it needs to.")
    if run.waived:
        raise web.HTTPConflict(text="Nothing ran here, so nothing can be rerun. Comment `/test` on the pull request.")
    if request.viewer.is_login_stale and not request.viewer.is_admin:
        raise web.HTTPServiceUnavailable(text="Nothing was rerun, as GitHub has not confirmed your login. Try later.")
    task = await (_for_pull if run.number else _for_branch)(request, run)
    if await request.query(partial(is_under_way, run=run)):
        raise web.HTTPConflict(text="This job is already queued or running.")
    ref, listed = ItemRef(run.repo, run.number), f"/runs?job={run.job}&repo={run.repo}&pull={run.number or ''}"
    return ActionResult(
        f"rerun run {run.run}", f"A new run of {run.job} is on its way.", ref, tasks=[task], redirect=listed
    )


def _require_plugin(request: PageRequest, run: Run) -> None:
    if "trigger" not in request.config.plugins_for(run.repo):
        raise web.HTTPConflict(text=f"The trigger plugin is no longer on for {run.repo}.")


async def _for_pull(request: PageRequest, run: Run) -> QueuedTask:
    """Queue a presubmit's rerun by the rules of `/test`.

    `rerun_auth_config` does not apply: everyone may test trusted code, and no list may vouch for other code.
    """
    ref, login = ItemRef(run.repo, run.number), request.viewer.login
    if not (ctx := await context_of(request.services, ref, afresh=True)):
        raise request.not_found()
    if why := await reason_not_to_rerun(ctx, run, login):
        raise web.HTTPConflict(text=f"Nothing was rerun, because {why}.")
    return Emit(ref, RerunRequested(run.run, login, request.viewer.account_id)).queued()


async def _for_branch(request: PageRequest, run: Run) -> QueuedTask:
    jobs, viewer, is_periodic = request.config.jobs, request.viewer, run.kind is JobKind.PERIODIC
    defined = jobs.periodics if is_periodic else jobs.postsubmits(run.repo)
    branch, named = run.base_ref or "", [job for job in defined if job.name == run.job]
    fitting = [job for job in named if job.runs_on(branch)] or [job for job in named if job.depends_on_refs(branch)]
    job = next(iter(fitting), None)
    if not (viewer.is_admin or (viewer.login and await may_rerun(request.services, viewer.login, run.repo, job))):
        raise web.HTTPForbidden(text="This is for admins, and for those whom a “rerun_auth_config” names.")
    if not job and (is_periodic or not jobs.reads_in_repo(run.repo)):
        raise web.HTTPConflict(text="Nothing was rerun, because the config no longer has this job.")
    if run.is_tag is None and not is_periodic:
        raise web.HTTPConflict(text="Nothing was rerun: this run's record does not say if it was of a branch or a tag.")
    task = RerunPeriodic(run.run, viewer.name) if is_periodic else RerunPostsubmit(run.run, viewer.name, run.repo)
    return task.queued()
