"""What ends a run in error, and what only delays it."""

from prowbot.model.errors import Unavailable
from prowbot.runners.errors import CannotRun


class NoAnswer(Unavailable):
    """It is the cluster that is down, and not the output's store."""


class Missing(CannotRun):
    """The cluster has no such object."""
