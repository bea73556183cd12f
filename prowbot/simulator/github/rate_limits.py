"""GitHub's primary rate limit: an hourly budget for each account and each installation."""

from dataclasses import dataclass, replace
from datetime import timedelta

from prowbot.model.clock import Clock
from prowbot.simulator.github.records import Account

HOURLY_LIMIT = 5_000
WINDOW = timedelta(hours=1)


@dataclass
class Budget:
    limit: int
    remaining: int
    reset: int  # in epoch seconds

    @property
    def headers(self) -> dict[str, str]:
        return {
            "X-RateLimit-Limit": str(self.limit),
            "X-RateLimit-Remaining": str(self.remaining),
            "X-RateLimit-Used": str(self.limit - self.remaining),
            "X-RateLimit-Reset": str(self.reset),
            "X-RateLimit-Resource": "core",
        }


class RateLimits:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.set(HOURLY_LIMIT, HOURLY_LIMIT, WINDOW)

    def set(self, limit: int, remaining: int, resets_in: timedelta) -> None:
        self._opening = Budget(limit, remaining, self._epoch_in(resets_in))
        self._budgets: dict[Account, Budget] = {}

    def budget_of(self, payer: Account) -> Budget:
        budget = self._budgets.setdefault(payer, replace(self._opening))
        if self._clock.now().timestamp() >= budget.reset:
            budget.remaining = budget.limit
            budget.reset = self._epoch_in(WINDOW)
        return budget

    def _epoch_in(self, delay: timedelta) -> int:
        return int((self._clock.now() + delay).timestamp())
