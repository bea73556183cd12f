"""Runs jobs on this machine, inside bubblewrap unless the operator says otherwise."""

from prowbot.runners.local.checkouts import Sources
from prowbot.runners.local.runner import LocalRunner

__all__ = ["LocalRunner", "Sources"]
