"""What ends a run in error, and what only delays it."""

from prowbot.model.errors import Unavailable


class NoAnswer(Unavailable):
    """It is the cluster that is down, and not the output's store."""


class CannotRun(Exception):
    """The configuration or the cluster says no, and would again. The text is fit for a commit status."""


class Missing(CannotRun):
    """The cluster has no such object."""
