"""Remembers when each `cron` job last fired, so that a tick which passes while the bot is down is not lost."""

from datetime import datetime, timedelta

from sqlalchemy import JSON, PrimaryKeyConstraint
from sqlalchemy.orm import Mapped, mapped_column

from prowbot.api import Record
from prowbot.config.jobs import Job

ON_TIME = timedelta(minutes=2)


class CronTicks(Record, kw_only=True):
    """The one row for all periodics."""

    __tablename__ = "cron_ticks"
    __table_args__ = (PrimaryKeyConstraint("repo", "number"),)

    served_until: Mapped[dict[str, str]] = mapped_column(JSON, default_factory=dict)  # by `key_of`, in ISO format

    def until(self, job: Job, now: datetime) -> datetime:
        """Return the time after which the job's ticks have not run yet. A new job or `cron` has no missed ticks."""
        stored = self.served_until.get(key_of(job))
        if not stored:
            return now - ON_TIME
        return min(datetime.fromisoformat(stored), now)  # the clock may have been set back


def key_of(job: Job) -> str:
    return f"{job.name} {job.schedule and job.schedule.cron}"
