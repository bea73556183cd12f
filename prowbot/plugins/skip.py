"""Marks the failed and unfinished statuses of optional jobs as skipped."""

from prowbot.engine import facts
from prowbot.engine.access import OPEN_PULL_REQUESTS, anyone
from prowbot.engine.context import Context
from prowbot.engine.plugin import Effects, Plugin
from prowbot.model.effects import Refuse
from prowbot.plugins.ci.results import context_states, waived
from prowbot.plugins.ci.runs import Run
from prowbot.plugins.ci.statuses import REPORTER

plugin = Plugin("skip", __doc__, options=[REPORTER])


@plugin.command(
    "/skip", on=OPEN_PULL_REQUESTS, allow=anyone, needs=[facts.fresh_pull, facts.fresh_base_tip, context_states]
)
async def skip(ctx: Context) -> Effects:
    """Turn those statuses green. Required jobs are left as they are."""
    jobs = [job for job in ctx.config.jobs.presubmits(ctx.repo) if job.runs_on(ctx.pull.base_ref)]
    runs = [run for run in await ctx.records(Run) if run.base_ref == ctx.pull.base_ref and not run.waived]
    # A pull request can define optional jobs of its own, under any context, so those count only once they have run.
    optional = {job.context: job.name for job in jobs if not job.required}
    optional |= {run.context: run.job for run in runs if run.context and run.head_sha == ctx.pull.head_sha}
    required = {job.context for job in jobs if job.required} | {run.context for run in runs if run.required}
    required |= await ctx.github.checks.required_contexts(ctx.pull.base_ref)

    states = await context_states(ctx)
    skipped = {
        name: job for name, job in optional.items() if name not in required and states.get(name, "success") != "success"
    }
    if not skipped:
        yield Refuse("no optional job has failed or is still running, so there is nothing to skip.")
    for effect in await waived(ctx, skipped, "Skipped"):
        yield effect
