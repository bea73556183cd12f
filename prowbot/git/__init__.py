"""Bare mirrors of repositories, and cherry-picks made in them without a checkout. Hides the `git` program."""

from prowbot.git.changes import Change
from prowbot.git.commits import Identity
from prowbot.git.mirror import Mirror
from prowbot.git.mirrors import Mirrors
from prowbot.git.picks import Conflict, Empty, Picked
from prowbot.git.remotes import Remote

__all__ = ["Change", "Conflict", "Empty", "Identity", "Mirror", "Mirrors", "Picked", "Remote"]
