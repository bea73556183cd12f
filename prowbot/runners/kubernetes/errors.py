"""What ends a run in error."""


class CannotRun(Exception):
    """The configuration or the cluster says no, and would again. The text is fit for a commit status."""


class Missing(CannotRun):
    """The cluster has no such object."""
