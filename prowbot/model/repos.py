"""Repositories and their labels. A repository's id lasts, but its name can change or pass to another repository."""

from dataclasses import dataclass
from datetime import datetime

from prowbot.model.errors import Unavailable

_RETIRED = "~"  # never part of a real repository's name

PLAIN_COLOR = "ededed"  # GitHub's colour for a label that it creates on first use


@dataclass(frozen=True, slots=True, kw_only=True)
class RepoIdentity:
    """A repository as a webhook or a read shows it."""

    id: int
    name: str
    owner_id: int | None = None
    private: bool = True
    created_at: datetime | None = None


@dataclass(frozen=True, slots=True)
class FormerName:
    """A name that a repository had before a rename or a transfer."""

    name: str
    owner_id: int | None
    left_at: datetime  # when the bot learned of the change


class RepoMoved(Unavailable):
    """The repository no longer has the name that this work uses. The work runs again under the new one."""


def owner_of(name: str) -> str:
    return name.partition("/")[0]


def retired_name(name: str, id: int | None) -> str:
    """Return `org/repo~ID`, under which rows are kept once their repository has lost its name. An unknown id is 0."""
    return f"{without_id(name)}{_RETIRED}{id or 0}"


def without_id(name: str) -> str:
    """Return the name that a retired name was made from."""
    return name.partition(_RETIRED)[0]


def id_in(name: str) -> int:
    """Return the id that a retired name was made from."""
    return int(name.partition(_RETIRED)[2])


def is_retired(name: str) -> bool:
    return _RETIRED in name


@dataclass(frozen=True, slots=True)
class Label:
    """A label as a repository defines it."""

    name: str
    color: str = PLAIN_COLOR
    description: str = ""

    @property
    def is_plain(self) -> bool:
        """Whether the label has GitHub's default colour and no description."""
        return self == Label(self.name)
