"""The `resync` section of prowbot.yaml."""

from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator

from prowbot.api import Config, Duration, Options, Shared


def _off_or_a_minute(every: timedelta) -> timedelta:
    if timedelta(0) < every < timedelta(minutes=1):
        raise ValueError("must be at least 1m, or 0 for off")
    return every


class ResyncOptions(Options):
    every: Annotated[Duration, AfterValidator(_off_or_a_minute)] = timedelta(minutes=10)
    """How often each repository is compared with the bot's records. `0` also ends the fetching of missed deliveries."""


RESYNC = Shared("resync", ResyncOptions, file="prowbot.yaml")


def resync_period(config: Config) -> timedelta | None:
    return config.options(RESYNC, "*").every or None
