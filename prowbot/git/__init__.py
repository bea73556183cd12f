"""Bare mirrors of repositories, cherry-picks and trial merges in them, and clones for jobs, through the git program."""

from prowbot.git.changes import ChangeSet
from prowbot.git.clones import Clone
from prowbot.git.commits import Identity
from prowbot.git.merges import TrialMerge
from prowbot.git.mirror import Mirror
from prowbot.git.mirrors import Mirrors, mirror_name
from prowbot.git.picks import Conflict, Empty, Picked
from prowbot.git.remotes import Remote

__all__ = [
    "ChangeSet",
    "Clone",
    "Conflict",
    "Empty",
    "Identity",
    "Mirror",
    "Mirrors",
    "Picked",
    "Remote",
    "TrialMerge",
    "mirror_name",
]
