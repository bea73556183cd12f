"""When a periodic job is due."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cronsim import CronSim, CronSimError

from prowbot.formats.durations import parse_duration

MAX_RETRIES = 10

_SHORTHANDS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}


@dataclass(frozen=True, slots=True)
class LastRun:
    started_at: datetime
    ended_at: datetime | None
    failures: int = 0  # consecutive failures, including this run


@dataclass(frozen=True, slots=True, kw_only=True)
class Schedule:
    interval: timedelta | None = None  # from start to start
    minimum_interval: timedelta | None = None  # from finish to start
    cron: str | None = None
    retries: int = 0
    retry_interval: timedelta = timedelta(0)  # from start to start

    def is_due(self, now: datetime, last: LastRun | None, window: timedelta) -> bool:
        if last is None:
            return self.cron is None or self._ticked(now, window, after=None)
        if last.ended_at is None:
            return False

        # Each scheduled run that fails has its own round of retries.
        if last.failures % (self.retries + 1) and now - last.started_at >= self.retry_interval:
            return True
        if self.interval is not None:
            return now - last.started_at >= self.interval
        if self.minimum_interval is not None:
            return now - last.ended_at >= self.minimum_interval
        return self._ticked(now, window, after=last.started_at)

    def _ticked(self, now: datetime, window: timedelta, after: datetime | None) -> bool:
        next_second = now.astimezone(UTC).replace(microsecond=0) + timedelta(seconds=1)
        tick = next(CronSim(self.cron, next_second, reverse=True), None) if self.cron else None
        return tick is not None and now - tick <= window and (after is None or tick > after)


def parse_cron(text: str) -> Schedule:
    """Parse a cron expression, or raise ValueError. The result's `cron` is empty for a date that never comes."""
    if text.startswith("@every "):
        return Schedule(interval=parse_duration(text.removeprefix("@every ")))

    fields = _SHORTHANDS.get(text.strip(), text).replace("?", "*").split()
    if len(fields) not in (5, 6):
        raise ValueError("must have five fields, such as `30 4 * * 1`, or six with seconds first, or be like `@daily`")

    *time, day, month, weekday = fields
    any_day = [*time, "*", month, weekday]
    if fault := _cron_error(any_day) or _cron_error([*time, day, "*", weekday]):
        raise ValueError(f"invalid cron expression: {fault.lower()}")
    if _cron_error(fields):  # such as 31 February, a common way to switch a job off
        return Schedule(cron="" if weekday.startswith("*") else " ".join(any_day))
    return Schedule(cron=" ".join(fields))


def _cron_error(fields: list[str]) -> str | None:
    try:
        CronSim(" ".join(fields), datetime.fromtimestamp(0, UTC))
    except CronSimError as error:
        return str(error)
    return None
