"""The values of `PROWBOT_ROLE`, which says what a replica does."""

from enum import StrEnum


class Role(StrEnum):
    ALL = "all"
    WEB = "web"  # takes webhooks and serves pages
    WORKER = "worker"  # runs tasks
