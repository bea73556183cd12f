"""The `triage` section of prowbot.yaml."""

from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator, PositiveInt

from prowbot.api import Config, Duration, Layered, Options, is_app
from prowbot.engine.shadow.options import previous_bots


def _a_second_or_more(duration: timedelta) -> timedelta:
    if duration < timedelta(seconds=1):
        raise ValueError("must be at least 1s")
    return duration


Wait = Annotated[Duration, AfterValidator(_a_second_or_more)]
Name = Annotated[str, AfterValidator(str.lower)]


class Policy(Options):
    """When the items of a repository are marked stale, marked rotten and closed."""

    enabled: bool = True
    """Set to false to leave a repository out of its organisation's sweeps."""

    stale_after: Wait = timedelta(days=90)
    """How long an item may be idle before it is marked stale."""

    rotten_after: Wait = timedelta(days=30)
    """How long a stale item may be idle before it is marked rotten."""

    close_after: Wait = timedelta(days=30)
    """How long a rotten item may be idle before it is closed."""

    close: bool = True
    """Set to false to label and never close."""

    every: Wait = timedelta(hours=1)
    """The time between sweeps."""

    ceiling: PositiveInt = 10
    """The most items that one sweep changes in one repository."""

    exempt_issue_labels: tuple[Name, ...] = ("help wanted", "good first issue", "triage/accepted")
    """Sweeps skip an issue with any of these labels. They always skip an item with `lifecycle/frozen`."""

    exempt_pull_labels: tuple[Name, ...] = ()
    """Sweeps skip a pull request with any of these labels."""

    keep_open_labels: tuple[Name, ...] = (
        "priority/critical-urgent",
        "priority/important-soon",
        "priority/important-longterm",
    )
    """An issue or a pull request with any of these labels goes stale and rotten, but is never closed."""

    keep_open_milestone: bool = True
    """An issue or a pull request in an open milestone goes stale and rotten, but is never closed."""

    exempt_milestone: bool = False
    """Sweeps skip items that are in a milestone."""

    exempt_assignee: bool = False
    """Sweeps skip items that have an assignee."""

    bots: tuple[Name, ...] = ()
    """Bots that use an ordinary account. As with GitHub Apps, their comments do not count as activity."""

    def is_person(self, login: str, bot: str) -> bool:
        return not (login == bot or is_app(login) or login in self.bots)


TRIAGE = Layered("triage", Policy, opt_in=True, switches_on=lambda policy: ["lifecycle"] if policy.enabled else [])


def policy_for(config: Config, repo: str) -> Policy | None:
    """Return a repository's policy, or None if sweeps are off there."""
    policy: Policy | None = config.options(TRIAGE, repo)
    if not (policy and policy.enabled and "lifecycle" in config.plugins_for(repo)):
        return None
    return policy.model_copy(update={"bots": (*policy.bots, *previous_bots(config))})


def swept_scopes(config: Config) -> dict[str, Policy]:
    return {scope: policy for scope in sorted(config.scopes) if (policy := policy_for(config, scope))}


def shortest_period(config: Config) -> timedelta | None:
    return min((policy.every for policy in swept_scopes(config).values()), default=None)
