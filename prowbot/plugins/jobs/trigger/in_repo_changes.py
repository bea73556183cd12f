"""Notices that a failed job from the repository's own config has since been removed, made optional or made required.

Only a checkout can tell, so the check runs once for each head, tip of the base and config, and only after a failure.
"""

from dataclasses import dataclass, replace

from prowbot.api import (
    OPEN_PULL_REQUESTS,
    Config,
    Context,
    Effects,
    Emit,
    Event,
    Handlers,
    ItemTask,
    Save,
    StartTask,
    TaskContext,
    facts,
)
from prowbot.model.runs import RunState
from prowbot.plugins.jobs.runs.results import counted_runs, current_runs
from prowbot.plugins.jobs.trigger.preparation import PREPARING, jobs_at
from prowbot.plugins.merge.requirements import presubmits_of

handlers = Handlers()


@dataclass(frozen=True, slots=True, kw_only=True)
class ListRequiredJobs(ItemTask, tag="trigger.list_required_jobs"):
    """Read which jobs the repository's own config requires of this head on this base."""

    head_sha: str
    base_ref: str
    base_sha: str

    pool = PREPARING

    def key(self, config: Config) -> str:
        return f"required jobs listed {self.ref} {self.head_sha} {self.base_ref} {self.base_sha} {config.version}"


@dataclass(frozen=True, slots=True, kw_only=True)
class RequiredJobsListed(Event, tag="trigger.required_jobs_listed"):
    head_sha: str
    base_ref: str
    contexts: tuple[str, ...]


@handlers.watch
def defines_jobs(config: Config, repo: str, path: str) -> bool:
    return config.jobs.reads_in_repo(repo) and (path == ".prow.yaml" or path.startswith(".prow/"))


@handlers.rule(on=OPEN_PULL_REQUESTS)
async def check_definitions(ctx: Context) -> Effects:
    if not ctx.config.jobs.reads_in_repo(ctx.repo) or ctx.is_shadowed:
        return
    central = {None, *(job.context for job in presubmits_of(ctx.config, ctx.repo, ctx.pull.base_ref))}
    ended = [run for run in await counted_runs(ctx) if run.state.is_final and run.context not in central]
    failed = [run for run in ended if run.state is not RunState.SUCCESS]
    tip = await facts.base_tip(ctx) if failed else None
    if not tip or all(run.in_repo and run.base_sha == tip for run in failed):
        return
    task = ListRequiredJobs(ref=ctx.item.ref, head_sha=ctx.pull.head_sha, base_ref=ctx.pull.base_ref, base_sha=tip)
    if not await ctx.cache.kept(task.key(ctx.config), bool):
        yield StartTask(task, background=True)


@handlers.worker
async def list_required_jobs(ctx: TaskContext, task: ListRequiredJobs) -> Effects:
    """List the required jobs in a checkout. With a merge conflict or a broken config, nothing is changed."""
    await ctx.cache.keep(task.key(ctx.config), bool, True)  # set first, so the rule never restarts a failed task
    async with ctx.mirror(task.repo) as mirror:
        tip = await mirror.fetch_branch(task.base_ref)
        await mirror.fetch_pull(task.ref.number)
        merge = await mirror.merge(tip, task.head_sha) if tip and await mirror.has(task.head_sha) else None
        defined = await jobs_at(ctx, mirror, task.repo, merge.commit) if merge and merge.commit else None

    if defined and not defined.problems:
        contexts = tuple(job.context for job in defined.presubmits if job.required and job.runs_on(task.base_ref))
        yield Emit(task.ref, RequiredJobsListed(head_sha=task.head_sha, base_ref=task.base_ref, contexts=contexts))


@handlers.listen(RequiredJobsListed, on=OPEN_PULL_REQUESTS)
async def update_runs(ctx: Context, listed: RequiredJobsListed) -> Effects:
    for run in await current_runs(ctx):
        is_required = run.context in listed.contexts
        if (run.head_sha, run.base_ref) == (listed.head_sha, listed.base_ref) and run.required != is_required:
            yield Save(replace(run, required=is_required))
