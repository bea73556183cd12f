"""Bare mirrors of repositories, cherry-picks and trial merges in them, and clones for jobs, through the git program."""

from prowbot.git.changes import Change
from prowbot.git.clones import Clone
from prowbot.git.commits import Identity
from prowbot.git.merges import Merge
from prowbot.git.mirror import Mirror
from prowbot.git.mirrors import Mirrors, mirror_name
from prowbot.git.picks import Conflict, Empty, Picked
from prowbot.git.remotes import Remote

__all__ = [
    "Change",
    "Clone",
    "Conflict",
    "Empty",
    "Identity",
    "Merge",
    "Mirror",
    "Mirrors",
    "Picked",
    "Remote",
    "mirror_name",
]
