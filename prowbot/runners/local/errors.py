"""How the parts of the local runner say that a run ends in error."""


class CannotRun(Exception):
    """Its message becomes a public commit status, so it never holds a secret or a value expanded from one."""
