"""Gathers a pull request's situation, from our own records as far as they go, and has it judged."""

import asyncio
from dataclasses import dataclass, replace
from functools import partial

from prowbot.api import Config, Context, fact, facts
from prowbot.config.reader import UnknownKey
from prowbot.engine.events.pending import count_dead_letters
from prowbot.engine.state.cache import per_config
from prowbot.model.errors import Forbidden
from prowbot.model.repos import owner_of
from prowbot.plugins.jobs.ci.outside_checks import outside_checks, refresh_checks
from prowbot.plugins.jobs.ci.ownership import lines_left_behind
from prowbot.plugins.jobs.ci.results import counted_runs, has_been_tested, runs_jobs, standing_overrides
from prowbot.plugins.jobs.trigger.trust import has_jobs, pull_is_trusted, testing_of
from prowbot.plugins.merge.blockers.blocker import Blocker
from prowbot.plugins.merge.blockers.finders import find_blockers
from prowbot.plugins.merge.blockers.halts import Pause, blocker_issues, blocking, load_pause
from prowbot.plugins.merge.blockers.merge_facts import Situation, Survey
from prowbot.plugins.merge.blockers.reviews import (
    asks_for_reviews,
    reviews_approve,
    standing_requests,
    with_past_reviews,
)
from prowbot.plugins.merge.blockers.shared_head import with_shared_head
from prowbot.plugins.merge.candidates import candidate_of, newcomer
from prowbot.plugins.merge.config.options import MERGE, TIDE, methods_by_label
from prowbot.plugins.merge.config.typos import find_typos
from prowbot.plugins.merge.requirements import context_policy, presubmits_of, refresh_requirements, requirements_of
from prowbot.plugins.review.approve.verdict import KeptVerdict
from prowbot.plugins.review.entries import Kind
from prowbot.plugins.review.ledger import standing


@dataclass(frozen=True, slots=True)
class Decision:
    """The status, the merge, the dashboard and `/why` all come from this."""

    situation: Situation
    blockers: tuple[Blocker, ...]


async def decide(ctx: Context) -> Decision:
    situation = await _from_records(ctx)
    if situation.queries:
        situation = await _with_queue(ctx, situation)
    blockers = find_blockers(situation)
    if situation.queries and all(blocker.kind.is_last_hurdle for blocker in blockers):
        situation = await _with_all_reviews(ctx, await with_shared_head(ctx, await _surveyed(ctx, situation)))
        blockers = find_blockers(situation)
    return Decision(situation, blockers)


async def _from_records(ctx: Context) -> Situation:
    pull, queries = ctx.pull, ctx.options(TIDE).queries_for(ctx.repo)
    kept = await ctx.records(KeptVerdict) if ctx.is_enabled("approve") else []
    lgtms = await standing(ctx, Kind.LGTM) if ctx.is_enabled("lgtm") else None
    return Situation(
        item=ctx.item,
        now=ctx.now,
        candidate=await candidate_of(ctx) if queries else newcomer(ctx),
        policy=context_policy(ctx.config, ctx.repo, pull.base_ref),
        options=ctx.options(MERGE),
        queries=queries,
        plugins=ctx.config.plugins_for(ctx.repo),
        holds=tuple((await standing(ctx, Kind.HOLD)).values()) if ctx.is_enabled("hold") else (),
        has_lgtm=None if lgtms is None else any(entry.revision == ctx.revision for entry in lgtms.values()),
        verdict=kept[0].verdict if kept else None,
        jobs=presubmits_of(ctx.config, ctx.repo, pull.base_ref),
        runs_jobs=runs_jobs(ctx),
        runs=tuple(await counted_runs(ctx)) if runs_jobs(ctx) else (),
        checks=await outside_checks(ctx, surveyed=False),
        stalled=tuple(sorted(ctx.scope.retries)),
    )


async def _with_queue(ctx: Context, situation: Situation) -> Situation:
    tide, branch = ctx.options(TIDE), ctx.pull.base_ref
    issues = await blocker_issues(ctx, tide.blocker_label) if tide.blocker_label else {}
    pause, dead_letters = await _obstacles(ctx, branch)
    if asks_for_reviews(ctx):
        situation = await _with_all_reviews(ctx, situation)
    return replace(
        situation,
        reviews_approve=asks_for_reviews(ctx) and await reviews_approve(ctx, situation.candidate),
        change_requests=await standing_requests(ctx, situation.candidate),
        method_labels=methods_by_label(tide, ctx.item),
        pause=pause,
        typos=_typos(ctx.config, ctx.repo, branch) if ctx.config.unknown_keys else (),
        former_name=_name_with_lost_rules(ctx.config, ctx.repo, branch),
        blocker_issues=tuple(blocking(issues, branch)),
        dead_letters=dead_letters + len(ctx.scope.dead_letters),
    )


@per_config
def _typos(config: Config, repo: str, branch: str) -> tuple[UnknownKey, ...]:
    levels = config.options(TIDE, repo).context_options.levels(repo, branch)
    reads_protection = any(level.from_branch_protection for level in levels)
    typos = (typo for typo in find_typos(config.unknown_keys) if typo.covers(repo, branch))
    return tuple(typo.key for typo in typos if reads_protection or not typo.is_about_protection)


@per_config
def _name_with_lost_rules(config: Config, repo: str, branch: str) -> str | None:
    """Return a former name that the config still has, if some of that name's rules no longer reach the repository.

    That happens when another repository takes the name, or when a transfer leaves the old owner's entries behind.
    """
    if lines := lines_left_behind(config, repo):
        return lines[0].old

    before, required = config.as_written, context_policy(config, repo, branch).required
    for old in sorted({line.old for line in config.renamed if line.new == repo}):
        if owner_of(old).lower() != owner_of(repo).lower() and (
            before.plugins_for(old) - config.plugins_for(repo)
            or context_policy(before, old, branch).required - required
            or before.options(MERGE, old) != config.options(MERGE, repo)
        ):
            return old
    return None


@fact
async def _obstacles(ctx: Context, branch: str) -> tuple[Pause | None, int]:
    pause, letters = partial(load_pause, repo=ctx.repo, branch=branch), partial(count_dead_letters, ref=ctx.item.ref)
    return await ctx.query(lambda connection: (pause(connection), letters(connection)), indexed=True)


async def _surveyed(ctx: Context, situation: Situation) -> Situation:
    try:
        checks, requirements = await asyncio.gather(outside_checks(ctx, surveyed=True), requirements_of(ctx))
    except Forbidden as refusal:
        return replace(situation, survey_refusal=str(refusal))
    changes = await facts.changed_files(ctx) if situation.jobs else None
    paths = changes.paths if changes and changes.complete else None
    if unreported := requirements.by_github.unreported(checks):
        unreported -= {override.context for override in await standing_overrides(ctx)}
    survey = Survey(
        rules=requirements.by_github,
        unreported=unreported,
        owed_jobs=tuple(job for job in situation.jobs if requirements.calls_for(job, paths)),
        is_trusted=not (situation.runs_jobs and has_jobs(ctx)) or await may_run(ctx),
        has_own_jobs=situation.runs_jobs and ctx.config.jobs.reads_in_repo(ctx.repo),
    )
    return replace(situation, checks=checks, survey=survey)


async def _with_all_reviews(ctx: Context, situation: Situation) -> Situation:
    """Read the reviews of a pull request that the merge queue has not watched since it was opened."""
    if situation.candidate.reviews is not None:
        return situation
    candidate = await with_past_reviews(ctx, situation.candidate)
    return replace(situation, candidate=candidate, change_requests=await standing_requests(ctx, candidate))


async def may_run(ctx: Context) -> bool:
    return await has_been_tested(ctx) or (await testing_of(ctx)).author_trusted or await pull_is_trusted(ctx)


async def survey_afresh(ctx: Context) -> None:
    await asyncio.gather(refresh_checks(ctx), refresh_requirements(ctx))
