"""Marks the failed and unfinished statuses of optional jobs as skipped."""

from prowbot.api import OPEN_PULL_REQUESTS, Context, Effects, Plugin, Refuse, anyone, facts
from prowbot.model.checks import SKIPPED
from prowbot.model.markdown import code_listing
from prowbot.plugins.jobs.runs.results import Waiver, context_states, counted_runs, record_waivers
from prowbot.plugins.jobs.runs.statuses import REPORTER
from prowbot.plugins.merge.config.options import CONTEXT
from prowbot.plugins.merge.requirements import refresh_requirements, requirements_of

plugin = Plugin("skip", __doc__, options=[REPORTER])


@plugin.command(
    "/skip",
    on=OPEN_PULL_REQUESTS,
    allow=anyone,
    needs=[facts.fresh_pull, facts.fresh_base_tip, context_states, refresh_requirements],
)
async def skip(ctx: Context) -> Effects:
    """Mark the failed and unfinished optional jobs as passed. Jobs that a merge requires are left as they are."""
    await refresh_requirements(ctx)  # the base may have changed since the first read
    requirements, states = await requirements_of(ctx), await context_states(ctx)

    # A pull request can define optional jobs of its own, under any context, so those count only once they have run.
    runs = [run for run in await counted_runs(ctx) if run.context and not run.waived]
    jobs = {run.context: run.job for run in runs if run.context} | {job.context: job.name for job in requirements.jobs}
    required = {run.context for run in runs if run.required}
    required |= {job.context for job in requirements.jobs if job.required}
    before_merge = {job.context for job in requirements.jobs if job.run_before_merge}

    unmet = [name for name in sorted(jobs) if states.get(name, "success") != "success" and name.lower() != CONTEXT]
    kept = [name for name in unmet if name in before_merge or requirements.must_pass(name, name in required)]
    if len(kept) == len(unmet):
        advice = f" A merge requires {code_listing(kept)}: push a fix, or comment `/retest`." if kept else ""
        yield Refuse(f"no optional job has failed or is still running, so there is nothing to skip.{advice}")
    yield await record_waivers(ctx, [Waiver(name, jobs[name]) for name in unmet if name not in kept], SKIPPED)
