"""GitHub's primary rate limits: a budget for each account and each installation, and for each kind of request."""

from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Literal

from prowbot.model.clock import Clock
from prowbot.simulator.github.records import Account

Resource = Literal["core", "search", "graphql"]

ALLOWANCES: dict[Resource, tuple[int, timedelta]] = {
    "core": (5_000, timedelta(hours=1)),
    "search": (30, timedelta(minutes=1)),
    "graphql": (5_000, timedelta(hours=1)),
}


@dataclass
class Budget:
    resource: Resource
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
            "X-RateLimit-Resource": self.resource,
        }


class RateLimits:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._opening: dict[Resource, Budget] = {}
        self._budgets: dict[Resource, dict[Account, Budget]] = {}
        for resource, (limit, window) in ALLOWANCES.items():
            self.set(resource, limit, limit, window)

    def set(self, resource: Resource, limit: int, remaining: int, resets_in: timedelta) -> None:
        self._opening[resource] = Budget(resource, limit, remaining, self._epoch_in(resets_in))
        self._budgets[resource] = {}

    def budget_of(self, payer: Account, resource: Resource) -> Budget:
        budget = self._budgets[resource].setdefault(payer, replace(self._opening[resource]))
        if self._clock.now().timestamp() >= budget.reset:
            _, window = ALLOWANCES[resource]
            budget.remaining = budget.limit
            budget.reset = self._epoch_in(window)
        return budget

    def _epoch_in(self, delay: timedelta) -> int:
        return int((self._clock.now() + delay).timestamp())
