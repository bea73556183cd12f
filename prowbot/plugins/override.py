"""Lets a repository's admins pass a check that has not passed."""

import shlex

from prowbot.config import ByScope, Options, Shared, for_repo
from prowbot.engine import facts
from prowbot.engine.access import OPEN_PULL_REQUESTS, permission
from prowbot.engine.context import Context
from prowbot.engine.plugin import Effects, Plugin
from prowbot.model.effects import PassCheckRun, Refuse
from prowbot.model.items import is_app
from prowbot.model.markdown import code_listing
from prowbot.plugins.ci.results import context_states, waived
from prowbot.plugins.ci.runs import Run
from prowbot.plugins.ci.statuses import REPORTER
from prowbot.plugins.review.approvals import confirm, moved_on
from prowbot.plugins.review.options import OWNERS_SECTIONS, REVIEW
from prowbot.plugins.review.owners import base_owners, layout_of


class OverrideOptions(Options):
    allowed_github_teams: ByScope[tuple[str, ...]] = {}
    """By `ORG` or `ORG/REPO`, the slugs of teams whose members may override too."""
    allow_top_level_owners: bool = False
    """So may the approvers of the root OWNERS file."""


OPTIONS = Shared("override", OverrideOptions)

plugin = Plugin("override", __doc__, options=[OPTIONS, REPORTER, REVIEW, *OWNERS_SECTIONS])


@permission("the repository's admins and those whom the `override` options name")
async def overriders(ctx: Context) -> bool:
    options = ctx.options(OPTIONS)
    if await facts.is_admin(ctx, ctx.actor):
        return True
    for team in (team for level in for_repo(options.allowed_github_teams, ctx.repo) for team in level):
        if await facts.in_team(ctx, team, ctx.actor):
            return True
    if not options.allow_top_level_owners:
        return False
    await facts.fresh_base_tip(ctx)
    await confirm(ctx, ctx.actor)
    return ctx.actor in (await base_owners(ctx)).approvers(layout_of(ctx.config, ctx.repo).owners_name).everyone


@plugin.command("/override NAMES...", on=OPEN_PULL_REQUESTS, allow=overriders, needs=[facts.fresh_pull, context_states])
async def override(ctx: Context, names: str) -> Effects:
    """Pass these statuses, jobs or, if the bot is an App, check runs, on this commit. Quote a name that has spaces."""
    if not (wanted := _split(names)):
        yield Refuse("nothing was overridden, because a quotation mark is not closed, or a name is missing.")
        return
    if ctx.moved_since:
        yield Refuse(moved_on(ctx, "override", "comment it again"))
        return

    contexts, check_runs = await _unmet_contexts(ctx), await _failed_check_runs(ctx)
    by_job = {job: context for context, job in contexts.items()}
    if unknown := [name for name in wanted if name not in contexts.keys() | by_job.keys() | check_runs]:
        choices = sorted(contexts.keys() | check_runs)
        advice = f"These can be: {code_listing(choices, limit=40)}." if choices else "Every status has passed."
        if not is_app(ctx.bot):
            advice += " Check runs, as of GitHub Actions, can be overridden only by a bot that is a GitHub App."
        yield Refuse(f"nothing was overridden, because {code_listing(unknown)} is no unmet check. {advice}")
        return

    reason = f"Overridden by {ctx.actor}"
    chosen = [name if name in contexts else by_job.get(name) for name in wanted]
    for effect in await waived(ctx, {context: contexts[context] for context in chosen if context}, reason):
        yield effect
    for name in check_runs.intersection(wanted):
        yield PassCheckRun(ctx.pull.head_sha, name, reason)


def _split(names: str) -> list[str]:
    words = shlex.shlex(names, posix=True)
    words.whitespace += ","
    words.whitespace_split = True
    words.commenters = ""
    try:
        return list(dict.fromkeys(words))
    except ValueError:
        return []


async def _unmet_contexts(ctx: Context) -> dict[str, str]:
    """Each with the name of its job, or with its own."""
    states = await context_states(ctx)
    jobs = [job for job in ctx.config.jobs.presubmits(ctx.repo) if job.runs_on(ctx.pull.base_ref)]
    names = {job.context: job.name for job in jobs} | {run.context: run.job for run in await ctx.records(Run)}
    required = await ctx.github.checks.required_contexts(ctx.pull.base_ref) | {
        job.context for job in jobs if job.required
    }
    return {name: names.get(name, name) for name in sorted(states.keys() | required) if states.get(name) != "success"}


async def _failed_check_runs(ctx: Context) -> set[str]:
    runs = await ctx.github.checks.check_runs(ctx.pull.head_sha) if is_app(ctx.bot) else ()
    return {run.name for run in runs if run.failed}
