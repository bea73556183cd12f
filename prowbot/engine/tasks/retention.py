"""How long we keep what would otherwise grow without end."""

from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator

from prowbot.config import Config, Options, Shared
from prowbot.formats.durations import Duration


def _at_least(days: int, why: str = "") -> AfterValidator:
    def check(duration: timedelta) -> timedelta:
        if duration < timedelta(days=days) or duration % timedelta(days=1):
            raise ValueError(f"must be whole days, and at least {days}d{why}")
        return duration

    return AfterValidator(check)


class RetentionOptions(Options):
    payloads: Annotated[Duration, _at_least(8, ", as GitHub may deliver a webhook again for 7")] = timedelta(days=14)
    """How long a webhook is kept. At least `8d`, so that one which GitHub delivers again is recognised."""
    logs: Annotated[Duration, _at_least(1)] = timedelta(days=30)
    """How long the log and the artifacts of a run are kept."""
    runs: Annotated[Duration, _at_least(1)] = timedelta(days=365)
    """How long the record of a run is kept; for a pull request, counted from its last activity once it is closed."""
    applies: Annotated[Duration, _at_least(1)] | None = None
    """How long the record and the log of a Terraform apply are kept. By default, for ever."""


RETENTION = Shared("retention", RetentionOptions, file="prowbot.yaml")


def retention(config: Config) -> RetentionOptions:
    return config.options(RETENTION, "*")
