"""Tracks one credential's rate limits, and keeps background work to half of each so that commands get through."""

from collections import deque
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime

from prowbot.github.errors import RateLimited, TooManyComments, classify
from prowbot.github.messages import Request, Response
from prowbot.model.clock import Clock
from prowbot.model.errors import Unavailable

# Background work may create a comment only while fewer than these were created, by any work, in the period.
BACKGROUND_COMMENTS = {timedelta(minutes=1): 40, timedelta(hours=1): 250}
# Background work may always create this many comments, so that it still gets a turn when people are busy.
ASSURED_COMMENTS = {timedelta(minutes=1): 20, timedelta(hours=1): 50}

FIRST_PAUSE = timedelta(minutes=1)
LONGEST_PAUSE = timedelta(hours=1)


@dataclass(frozen=True, slots=True)
class Quota:
    """The hourly rate limit, as GitHub last reported it."""

    remaining: int
    limit: int
    reset: datetime


class _Pause:
    """A period after a rate limit during which requests are not sent."""

    def __init__(self, subject: str) -> None:
        self._subject = subject
        self._until: datetime | None = None
        self._next_length = FIRST_PAUSE

    def check(self, now: datetime) -> None:
        if self._until and now < self._until:
            reason = f"GitHub's rate limit holds back {self._subject} until {self._until:%H:%M:%S} UTC"
            raise Unavailable(reason, self._until)

    def start(self, now: datetime, until: datetime | None) -> None:
        """Pause until the given time, or else for twice as long as before. A running pause is only extended."""
        if self._until and now < self._until:
            self._until = max(self._until, until or now)
        elif until:
            self._until = until
        else:
            self._until = now + self._next_length
            self._next_length = min(self._next_length * 2, LONGEST_PAUSE)

    def follow_clock_back(self, step: timedelta) -> None:
        self._until = self._until and self._until - step

    def reset_if_over(self, now: datetime) -> None:
        if self._until and now >= self._until:
            self._until = None
            self._next_length = FIRST_PAUSE


class Budget:
    """Decides whether a request may be sent now, from the rate limits that earlier responses reported."""

    def __init__(self, clock: Clock) -> None:
        self.quota: Quota | None = None
        self._clock = clock
        self._all_requests = _Pause("all requests")
        self._comments = _Pause("new comments")
        self._commented_at: deque[datetime] = deque(maxlen=max(BACKGROUND_COMMENTS.values()))
        self._commented_in_background_at: deque[datetime] = deque(maxlen=max(ASSURED_COMMENTS.values()))

    def admit(self, request: Request, background: bool) -> None:
        """Raise Unavailable if the request must wait."""
        now = self._clock.now()
        self._all_requests.check(now)
        if background:
            self._check_background_quota(now)

        if request.creates_comment:
            self._comments.check(now)
            if background:
                self._check_background_comments(now)
                self._commented_in_background_at.append(now)
            self._commented_at.append(now)

    def observe(self, response: Response) -> None:
        """Record a response's quota. Raise Unavailable if the response is a rate limit error."""
        now = self._clock.now()
        quota = _quota_in(response, now)
        self.quota = quota or self.quota

        kind = classify(response)
        if kind not in (RateLimited, TooManyComments):
            self._all_requests.reset_if_over(now)
            if response.request.creates_comment:
                self._comments.reset_if_over(now)
            return

        spent = response.number("x-ratelimit-remaining") == 0
        until = None
        if (seconds := response.number("retry-after")) is not None:
            until = now + timedelta(seconds=max(seconds, 1))
        elif spent and quota and quota.reset > now:
            until = quota.reset

        about_comments = response.request.creates_comment or kind is TooManyComments
        pause = self._comments if about_comments and not spent else self._all_requests
        pause.start(now, until)
        pause.check(now)

    def follow_clock_back(self, step: timedelta) -> None:
        """Shift all remembered times after the system clock was set back by `step`."""
        self._all_requests.follow_clock_back(step)
        self._comments.follow_clock_back(step)
        self.quota = self.quota and replace(self.quota, reset=self.quota.reset - step)
        for times in (self._commented_at, self._commented_in_background_at):
            times.extend([times.popleft() - step for _ in range(len(times))])

    def _check_background_quota(self, now: datetime) -> None:
        quota = self.quota
        if quota and now < quota.reset and quota.remaining < quota.limit / 2:
            raise Unavailable("what is left of GitHub's hourly budget is kept for people's commands", quota.reset)

    def _check_background_comments(self, now: datetime) -> None:
        until = min(
            _free_at(self._commented_at, BACKGROUND_COMMENTS, now),
            _free_at(self._commented_in_background_at, ASSURED_COMMENTS, now),
        )
        if now < until:
            raise Unavailable("what is left of GitHub's budget for comments is kept for people's commands", until)


def _free_at(times: deque[datetime], limits: dict[timedelta, int], now: datetime) -> datetime:
    """Return when one more comment fits within every limit, given the times of earlier comments."""
    return max((times[-count] + period for period, count in limits.items() if len(times) >= count), default=now)


def _quota_in(response: Response, now: datetime) -> Quota | None:
    remaining, limit, reset = (response.number(f"x-ratelimit-{name}") for name in ("remaining", "limit", "reset"))
    if remaining is None or limit is None or reset is None:
        return None
    return Quota(remaining, limit, datetime.fromtimestamp(reset, UTC) - _clock_lag(response, now))


def _clock_lag(response: Response, now: datetime) -> timedelta:
    """Return how far the local clock is behind GitHub's, in which a rate limit's reset time is given."""
    try:
        lag = parsedate_to_datetime(response.headers.get("date", "")).replace(tzinfo=UTC) - now
    except ValueError:
        return timedelta(0)
    return max(lag, timedelta(0))
