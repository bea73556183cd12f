"""Starts periodics when they are due, including for a `cron` tick that passed while the bot was down."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

from sqlalchemy import JSON, Connection, PrimaryKeyConstraint, delete, select
from sqlalchemy.orm import Mapped, mapped_column

from prowbot.api import Effects, Handlers, ItemRef, Record, Save, Task, TaskContext, WorkerPool
from prowbot.config.jobs import Job, LastRun
from prowbot.plugins.jobs.runs.record import NO_ITEM, last_periodics
from prowbot.plugins.jobs.trigger.postsubmits import KnownTips, has_postsubmits, start_run

ON_TIME = timedelta(minutes=2)
TICK = timedelta(seconds=15)
SCHEDULER = WorkerPool("job schedules", size=1)
_NO_REPO = ItemRef("", NO_ITEM)
handlers = Handlers()


class CronTicks(Record, kw_only=True):
    """When each `cron` job last fired. One row holds all periodics."""

    __tablename__ = "cron_ticks"
    __table_args__ = (PrimaryKeyConstraint("repo", "number"),)

    served_until: Mapped[dict[str, str]] = mapped_column(JSON, default_factory=dict)  # ISO times, by `_tick_key`

    def until(self, job: Job, now: datetime) -> datetime:
        """Return the time after which the job's ticks have not run yet. A new job or `cron` has no missed ticks."""
        stored = self.served_until.get(_tick_key(job))
        if not stored:
            return now - ON_TIME
        return min(datetime.fromisoformat(stored), now)  # the clock may have been set back


def _tick_key(job: Job) -> str:
    return f"{job.name} {job.schedule and job.schedule.cron}"


@dataclass(frozen=True, slots=True)
class StartPeriodics(Task, tag="trigger.start_periodics"):
    """Start the periodics that are due. All replicas share this task's lane, so each periodic fires once."""

    pool = SCHEDULER
    runs_in_shadow = True


@dataclass(frozen=True, slots=True)
class ForgetRemovedJobs(Task, tag="trigger.forget_removed_jobs"):
    """Delete the tips and ticks kept for jobs that have left the config, so that none runs late when it comes back."""

    pool = SCHEDULER
    runs_in_shadow = True


@handlers.worker
async def start_periodics(ctx: TaskContext, task: StartPeriodics) -> Effects:
    now = ctx.now
    last_runs = await ctx.query(partial(last_periodics, until=now + ON_TIME))
    ticks = next(iter(await ctx.records(CronTicks, _NO_REPO)), CronTicks())
    served_until = {}
    for job in ctx.config.jobs.periodics:
        run = last_runs.get(job.name)
        failures = run.failures_in_a_row if run else 0
        last = LastRun(started_at=run.created_at, ended_at=run.ended_at, failures=failures) if run else None
        until = ticks.until(job, now)
        if job.is_due(now, last, ON_TIME if job.drops_missed_ticks else now - until):
            until = now
            yield start_run(ctx, job, _NO_REPO, None, failures)
        if job.schedule and job.schedule.cron:
            served_until[_tick_key(job)] = until.isoformat()

    if served_until != ticks.served_until:
        yield Save(CronTicks(served_until=served_until), ref=_NO_REPO)


@handlers.worker
async def forget_removed_jobs(ctx: TaskContext, task: ForgetRemovedJobs) -> None:
    def forget(connection: Connection) -> None:
        for repo in connection.scalars(select(KnownTips.repo)).all():
            if not has_postsubmits(ctx.config, repo):
                connection.execute(delete(KnownTips).where(KnownTips.repo == repo))
        if not ctx.config.jobs.periodics:
            connection.execute(delete(CronTicks))

    await ctx.services.database.write(forget)


handlers.repeat(StartPeriodics(), every=lambda config: TICK if config.jobs.periodics else None)
handlers.after_start(lambda config: ForgetRemovedJobs())
