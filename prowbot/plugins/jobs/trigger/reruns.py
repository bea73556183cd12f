"""Reruns that people ask for on the dashboard, and who may ask. Each is checked again in the lane that starts it."""

from dataclasses import dataclass, replace
from functools import partial

import structlog
from sqlalchemy import Connection, select

from prowbot.api import (
    PULL_REQUESTS,
    Config,
    Context,
    Effects,
    Event,
    Handlers,
    ItemRef,
    Reply,
    StartTask,
    State,
    Task,
    TaskContext,
    facts,
)
from prowbot.config.jobs import Job
from prowbot.config.jobs.job import RerunAuth, Rerunners
from prowbot.dashboard.options import DECK
from prowbot.engine.services import Services
from prowbot.model.markdown import code
from prowbot.model.runs import Checkout, RunState
from prowbot.plugins.jobs.runs.record import FAILED, NO_ITEM, Run, last_periodics, stored_run
from prowbot.plugins.jobs.runs.statuses import run_url
from prowbot.plugins.jobs.trigger.periodics import SCHEDULER
from prowbot.plugins.jobs.trigger.postsubmits import postsubmits_at, start_run
from prowbot.plugins.jobs.trigger.preparation import PREPARING
from prowbot.plugins.jobs.trigger.presubmits import job_request
from prowbot.plugins.jobs.trigger.selection import JobFilter
from prowbot.plugins.jobs.trigger.trust import is_trusted, pull_is_trusted

log = structlog.get_logger()

handlers = Handlers()


@dataclass(frozen=True, slots=True)
class RerunRequested(Event, tag="trigger.rerun_requested"):
    run: str
    login: str | None  # None for the operator
    account_id: int | None = None


@dataclass(frozen=True, slots=True)
class RerunPostsubmit(Task, tag="trigger.rerun_postsubmit"):
    run: str
    by: str
    repo: str

    pool = PREPARING
    runs_in_shadow = True

    @property
    def lane(self) -> str:
        return self.repo


@dataclass(frozen=True, slots=True)
class RerunPeriodic(Task, tag="trigger.rerun_periodic"):
    """Run a periodic again. This shares the scheduler's lane, so that the two cannot both start the job."""

    run: str
    by: str

    pool = SCHEDULER
    runs_in_shadow = True


async def reason_not_to_rerun(ctx: Context, run: Run, login: str | None) -> str | None:
    """Say why a presubmit cannot run again, by the rules of `/test`. The pull request must have been read afresh."""
    if ctx.item.state is not State.OPEN:
        return f"the pull request is {ctx.item.state}"
    if (run.head_sha, run.base_ref) != (ctx.pull.head_sha, ctx.pull.base_ref):
        return "the pull request has changed since this run. Look at its new code, then comment `/test` there"
    if not (await pull_is_trusted(ctx) or await is_trusted(ctx, login or "")):
        return "this code is not trusted. A member or collaborator can rerun it, or comment `/ok-to-test`"
    return None


@handlers.listen(RerunRequested, on=PULL_REQUESTS, needs=[facts.fresh_pull])
async def on_rerun(ctx: Context, asked: RerunRequested) -> Effects:
    if asked.login and asked.account_id:
        # On this pull request, someone else may have had the login.
        ctx.accounts.record({asked.account_id: asked.login})
    run = next(run for run in await ctx.records(Run) if run.run == asked.run)
    if why := await reason_not_to_rerun(ctx, run, asked.login):
        yield Reply(f"{code(run.job)} was not rerun, because {why}.", to=asked.login)
    else:
        task = job_request(ctx, JobFilter.RERUN, (run.job,))
        url = run_url(ctx.public_url, run)
        yield StartTask(replace(task, asked_by=asked.login, url=url, wants_answer=True, vouches=True))


def is_under_way(connection: Connection, run: Run) -> bool:
    """Whether this job is queued or running for the same commit."""
    same = (Run.job == run.job, Run.repo == run.repo, Run.number == run.number, Run.head_sha == run.head_sha)
    query = select(Run.run).where(Run.state.in_([RunState.QUEUED, RunState.RUNNING]), *same)
    return connection.scalar(query.limit(1)) is not None


@handlers.worker
async def rerun_postsubmit(ctx: TaskContext, task: RerunPostsubmit) -> Effects:
    run = await stored_run(ctx, task.run)
    assert run
    assert run.base_ref
    assert run.base_sha
    checkout = Checkout(repo=run.repo, base_ref=run.base_ref, base_sha=run.base_sha, is_tag=bool(run.is_tag))
    jobs, _ = await postsubmits_at(ctx, checkout)

    job = next((job for job in jobs if job.name == run.job), None)
    if not job:
        log.warning(f"{run.job} was not rerun, because it is no longer defined")
    elif not await ctx.query(partial(is_under_way, run=run)):
        yield start_run(ctx, job, ItemRef(run.repo, NO_ITEM), checkout, by=task.by)


@handlers.worker
async def rerun_periodic(ctx: TaskContext, task: RerunPeriodic) -> Effects:
    run = await stored_run(ctx, task.run)
    assert run
    job = next((job for job in ctx.config.jobs.periodics if job.name == run.job), None)
    if job and not await ctx.query(partial(is_under_way, run=run)):
        last = (await ctx.query(last_periodics))[job.name]
        failures = last.failures_before + 1 if last.state in FAILED else 0
        yield start_run(ctx, job, ItemRef("", NO_ITEM), None, failures, task.by)


async def may_rerun(services: Services, login: str, repo: str, job: Job | None) -> bool:
    """Return whether the config lets this person rerun a postsubmit or periodic. `job` is None if it is not central."""
    home = repo or (job.extra_refs[0].repo if job and job.extra_refs else "")
    grants = [_from_deck(services.config, home, job.cluster if job else None), job.rerunners if job else None]
    return any([await _includes(services, grant, login, home) for grant in grants if grant])


def named_orgs(config: Config, repo: str) -> set[str]:
    """Return the organisations whose members may rerun a repository's postsubmits."""
    grants = [_from_deck(config, repo, None), *(job.rerunners for job in config.jobs.postsubmits(repo))]
    return {org for grant in grants if grant for org in grant.orgs}


def _from_deck(config: Config, repo: str, cluster: str | None) -> Rerunners | None:
    """Return who may rerun by Deck's config: the last matching entry of its list, or else the narrowest of its map."""
    deck = config.options(DECK, "*")
    scopes = [repo.lower(), repo.lower().partition("/")[0], "*"]
    by_scope = {scope.lower(): auth for scope, auth in deck.rerun_auth_configs.items()}
    auth: RerunAuth | None = next((by_scope[scope] for scope in scopes if scope in by_scope), None)
    for entry in deck.default_rerun_auth_configs:
        if (entry.repo.lower() or "*") in scopes and entry.cluster in ("", "*", cluster):
            auth = entry.rerun_auth_configs or auth
    return auth.rerunners() if auth else None


async def _includes(services: Services, grant: Rerunners, login: str, repo: str) -> bool:
    if grant.anyone or login.lower() in map(str.lower, grant.users):
        return True
    if not repo:  # GitHub is asked with a repository's credentials
        return False
    people = services.github.reader(repo).people
    own = f"{repo.lower().partition('/')[0]}/"
    slugs = [team.lower().removeprefix(own) for team in grant.teams if team.lower().startswith(own)]
    slugs += [slug for number in grant.team_ids if (slug := await people.numbered_team_slug(number))]
    in_orgs = [await people.is_member_of(org, login) for org in grant.orgs if org]
    return any(in_orgs) or any([await people.in_team(slug, login) for slug in slugs if slug])
