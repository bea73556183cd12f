"""Starts the jobs that belong to no pull request: postsubmits on a push, and periodics when they are due."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

import structlog

from prowbot.config import Config
from prowbot.config.jobs import Job, LastRun
from prowbot.engine.errands import Crew, Errand, Harmless, Keep, Send, Tiding, Tidings, Workshop
from prowbot.model.effects import SetStatus
from prowbot.model.items import ItemRef
from prowbot.model.notices import PushNotice
from prowbot.model.runs import Checkout
from prowbot.plugins.ci.running import new_run
from prowbot.plugins.ci.runs import FAILED, NO_ITEM, last_periodics
from prowbot.plugins.ci.statuses import description, status_of
from prowbot.plugins.mirroring import open_mirror
from prowbot.plugins.trigger.preparing import PREPARING, jobs_at

log = structlog.get_logger()

TICK = timedelta(seconds=15)
CRON_WINDOW = timedelta(minutes=2)  # a tick that is older than this was missed, and is dropped
SCHEDULER = Crew("job schedules", size=1)


@dataclass(frozen=True, slots=True)
class PreparePostsubmits(Harmless, Errand):
    push: PushNotice

    crew = PREPARING

    @property
    def lane(self) -> str:
        return self.push.repo

    def given_up(self, cause: str) -> Sequence[Tiding]:
        return [_complaint(self.push, f"No postsubmit could be started: {cause}")]


@dataclass(frozen=True, slots=True)
class StartPeriodics(Harmless, Errand):
    """One lane for all replicas, so that each periodic fires once."""

    crew = SCHEDULER


def after_push(config: Config, push: PushNotice) -> Errand | None:
    has_jobs = config.jobs.postsubmits(push.repo) or config.jobs.reads_in_repo(push.repo)
    return PreparePostsubmits(push) if has_jobs and push.tip else None


async def start_postsubmits(shop: Workshop, errand: PreparePostsubmits) -> Tidings:
    push, jobs = errand.push, shop.config.jobs.postsubmits(errand.push.repo)
    ref = ItemRef(push.repo, NO_ITEM)
    assert push.tip
    if shop.config.jobs.reads_in_repo(push.repo):
        async with open_mirror(shop, push.repo) as mirror:
            defined = await jobs_at(shop, mirror, push.repo, push.tip)
        jobs = defined.postsubmits
        if defined.problems:
            yield _complaint(push, str(defined.problems[0]))

    checkout = Checkout(repo=push.repo, base_ref=push.branch, base_sha=push.tip, is_tag=push.is_tag)
    paths = () if push.is_tag else push.paths  # a tag changes no file
    for job in jobs:
        if job.runs_on(push.branch) and job.is_automatic(paths):
            for tiding in start_run(shop, job, ref, checkout):
                yield tiding


async def start_periodics(shop: Workshop, errand: StartPeriodics) -> Tidings:
    last_runs = await shop.query(last_periodics)
    for job in shop.config.jobs.periodics:
        run = last_runs.get(job.name)
        failures = run.failures_before + 1 if run and run.state in FAILED else 0
        last = LastRun(started_at=run.created_at, ended_at=run.ended_at, failures=failures) if run else None
        if job.is_due(shop.now, last, CRON_WINDOW):
            for tiding in start_run(shop, job, ItemRef("", NO_ITEM), None, failures):
                yield tiding


def _complaint(push: PushNotice, text: str) -> Send:
    assert push.tip
    return Send(ItemRef(push.repo, NO_ITEM), SetStatus(push.tip, "prowbot/config", "error", description(text, None)))


def start_run(
    shop: Workshop, job: Job, ref: ItemRef, checkout: Checkout | None, failures: int = 0, by: str | None = None
) -> Iterator[Tiding]:
    run, errand = new_run(job, ref, checkout, shop.config, shop.now, shop.services.github.web_url)
    log.info(f"starting {job.name}", url=f"{shop.services.public_url}/runs/{run.run}")  # a periodic has no other link
    yield Keep(ref, replace(run, failures_before=failures, requested_by=by))
    yield from (Send(ref, status) for status in status_of(run, shop.config, shop.services.public_url))
    yield errand
