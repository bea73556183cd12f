"""The part that a serving process plays among its replicas."""

from enum import StrEnum


class Role(StrEnum):
    ALL = "all"
    WEB = "web"  # takes webhooks and serves pages
    WORKER = "worker"  # runs tasks
