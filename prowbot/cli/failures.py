"""Prints the expected failures of a command as messages, in place of tracebacks."""

from collections.abc import Iterator
from contextlib import contextmanager

import typer


@contextmanager
def exit_on_error() -> Iterator[None]:
    from prowbot.config import ConfigError
    from prowbot.config.settings import SettingsError
    from prowbot.db.migrate import UnknownRevision
    from prowbot.model.errors import BrokenPlugin, Refused, Unavailable, Unreadable

    expected = (BrokenPlugin, ConfigError, SettingsError, UnknownRevision, Unavailable, Refused, Unreadable, OSError)
    try:
        yield
    except expected as error:
        for line in str(error).splitlines():
            typer.echo(f"error: {line}", err=True)
        raise typer.Exit(1) from None
