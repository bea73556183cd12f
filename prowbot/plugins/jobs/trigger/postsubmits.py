"""Starts postsubmits after a push, also when the push's webhook was lost."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import structlog

from prowbot.api import (
    Config,
    Effect,
    Effects,
    Handlers,
    ItemRef,
    PushWebhook,
    Refused,
    Save,
    SetStatus,
    Task,
    TaskContext,
    Unavailable,
    WriteTo,
)
from prowbot.config.jobs import Job
from prowbot.formats.problems import Problem
from prowbot.model.runs import Checkout
from prowbot.plugins.jobs.runs.execution import new_run
from prowbot.plugins.jobs.runs.record import NO_ITEM
from prowbot.plugins.jobs.runs.statuses import status_description, status_of
from prowbot.plugins.jobs.trigger.preparation import PREPARING, jobs_at
from prowbot.plugins.jobs.trigger.pushes import DuePush, find_missed, load_tips, not_yet_run, record_push

log = structlog.get_logger()

handlers = Handlers()


@dataclass(frozen=True, slots=True)
class PreparePostsubmits(Task, tag="trigger.prepare_postsubmits"):
    """Choose and start the postsubmits of one push."""

    push: PushWebhook

    pool = PREPARING
    runs_in_shadow = True

    @property
    def lane(self) -> str:
        return self.push.repo

    @property
    def repo(self) -> str:
        return self.push.repo

    def given_up(self, cause: str) -> Sequence[Effect]:
        return [_config_error(self.push, f"No postsubmit could be started: {cause}")] if self.push.tip else []


@dataclass(frozen=True, slots=True)
class FindMissedPushes(Task, tag="trigger.find_missed_pushes"):
    """Look for pushes whose webhooks were lost. It shares the lane of `PreparePostsubmits`, so no job starts twice."""

    repo: str

    pool = PREPARING
    runs_in_shadow = True

    @property
    def lane(self) -> str:
        return self.repo


def has_postsubmits(config: Config, repo: str) -> bool:
    is_defined = bool(config.jobs.postsubmits(repo)) or config.jobs.reads_in_repo(repo)
    return is_defined and "trigger" in config.plugins_for(repo)


def after_push(config: Config, push: PushWebhook) -> Task | None:
    return PreparePostsubmits(push) if has_postsubmits(config, push.repo) else None


handlers.after_push(after_push)


@handlers.worker
async def start_postsubmits(ctx: TaskContext, task: PreparePostsubmits) -> Effects:
    repo = task.push.repo
    known = await load_tips(ctx, repo)
    yield await _postsubmits_of(ctx, await record_push(ctx, known, task.push))
    yield Save(known, ref=ItemRef(repo, NO_ITEM))


@handlers.worker
async def start_missed_postsubmits(ctx: TaskContext, task: FindMissedPushes) -> Effects:
    if not has_postsubmits(ctx.config, task.repo):
        return
    known = await load_tips(ctx, task.repo)
    before = replace(known)
    try:
        effects = await _postsubmits_of(ctx, await find_missed(ctx, known, task.repo))
    except (Unavailable, Refused) as error:
        log.info("the search for missed pushes waits for its next turn", repo=task.repo, cause=str(error))
        return
    yield effects
    if known != before:
        yield Save(known, ref=ItemRef(task.repo, NO_ITEM))


async def _postsubmits_of(ctx: TaskContext, pushes: Sequence[DuePush]) -> list[Effect]:
    effects: list[Effect] = []
    for due in pushes:
        push = due.push
        checkout = Checkout(repo=push.repo, base_ref=push.branch, base_sha=push.tip, is_tag=push.is_tag)
        jobs, problems = await postsubmits_at(ctx, checkout)
        if problems:
            effects.append(_config_error(push, str(problems[0])))
        paths = () if push.is_tag else push.paths  # a tag changes no file
        for job in await not_yet_run(ctx, due, [job for job in jobs if job.is_automatic(paths)]):
            effects += start_run(ctx, job, ItemRef(push.repo, NO_ITEM), checkout)
    return effects


async def postsubmits_at(ctx: TaskContext, checkout: Checkout) -> tuple[list[Job], Sequence[Problem]]:
    """Find the postsubmits of a commit on its branch or tag, and what is wrong with the repository's own job files."""
    repo, name, is_tag = checkout.repo, checkout.base_ref, checkout.is_tag
    jobs, problems = ctx.config.jobs.postsubmits(repo), tuple[Problem, ...]()
    if ctx.config.jobs.reads_in_repo(repo):
        assert checkout.base_sha
        async with ctx.mirror(repo) as mirror:
            defined = await jobs_at(ctx, mirror, repo, checkout.base_sha)
        jobs, problems = defined.postsubmits, defined.problems

    refs: Collection[str] = ()
    if any(job.depends_on_refs(name, is_tag) for job in jobs):
        async with ctx.mirror(repo) as mirror:
            refs = await mirror.list_refs()
    return [job for job in jobs if job.runs_on(name, is_tag, refs)], problems


def _config_error(push: PushWebhook, text: str) -> WriteTo:
    assert push.tip
    return WriteTo(
        ItemRef(push.repo, NO_ITEM), SetStatus(push.tip, "prowbot/config", "error", status_description(text, None))
    )


def start_run(
    ctx: TaskContext, job: Job, ref: ItemRef, checkout: Checkout | None, failures: int = 0, by: str | None = None
) -> Iterator[Effect]:
    """Yield the effects that record, report and queue a postsubmit or a periodic."""
    run, task = new_run(job, ref, checkout, ctx.config, ctx.now, ctx.web_url)
    log.info(f"starting {job.name}", url=f"{ctx.public_url}/runs/{run.run}")  # a periodic has no other link
    yield Save(replace(run, failures_before=failures, requested_by=by), ref=ref)
    yield from (WriteTo(ref, status) for status in status_of(run, ctx.config, ctx.public_url))
    yield task
