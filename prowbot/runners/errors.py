"""How the parts of a runner say that a run ends in error."""


class CannotRun(Exception):
    """Trying again would not help. Its message becomes a public commit status, so it never holds a secret."""
