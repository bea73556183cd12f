"""Repositories as GitHub identifies them. The id lasts, and the name can change or pass to another repository."""

from dataclasses import dataclass
from datetime import datetime

from prowbot.model.errors import Unavailable

_RETIRED = "~"  # GitHub allows it in no name

PLAIN_COLOR = "ededed"  # of a label that GitHub creates by itself, when it is first put on an item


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
    name: str
    owner_id: int | None
    left_at: datetime  # when we learned that it had gone


class RepoMoved(Unavailable):
    """The repository no longer has the name that this work uses. The work runs again under the new one."""


def owner_of(name: str) -> str:
    return name.partition("/")[0]


def retired_name(name: str, id: int | None) -> str:
    """The name under which we keep a repository that has lost its own, or rows whose repository is unknown."""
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
    name: str
    color: str = PLAIN_COLOR
    description: str = ""

    @property
    def is_plain(self) -> bool:
        return self == Label(self.name)
