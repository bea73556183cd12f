"""What an OWNERS file or the aliases file says, as written: aliases are not yet expanded."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from prowbot.formats.patterns import Pattern
from prowbot.formats.problems import Problem


class Role(StrEnum):
    """The lists of an OWNERS file, by their keys."""

    APPROVERS = "approvers"
    REVIEWERS = "reviewers"
    REQUIRED_REVIEWERS = "required_reviewers"
    LABELS = "labels"
    EMERITUS_APPROVERS = "emeritus_approvers"
    EMERITUS_REVIEWERS = "emeritus_reviewers"


EMERITUS_ROLES = (Role.EMERITUS_APPROVERS, Role.EMERITUS_REVIEWERS)


@dataclass(frozen=True, slots=True)
class Entry:
    name: str  # a login or an alias, in lower case and without "@"; or a label, as written
    line: int


@dataclass(frozen=True, slots=True)
class Section:
    """The top-level lists of a file, or those of one filter."""

    pattern: Pattern | None  # None covers every file
    lists: Mapping[Role, tuple[Entry, ...]]


@dataclass(frozen=True, slots=True)
class OwnersFile:
    """A file with problems is broken: it grants nothing, whatever else could be read from it."""

    path: str
    sections: tuple[Section, ...] = ()
    no_parent_owners: bool = False
    auto_approve_unowned_subfolders: bool = False
    problems: tuple[Problem, ...] = ()
    warnings: tuple[Problem, ...] = ()

    def entries(self, *roles: Role) -> list[Entry]:
        """What these lists hold, in every section that is in force."""
        return [entry for section in self.sections for role in roles for entry in section.lists.get(role, ())]


@dataclass(frozen=True, slots=True)
class Aliases:
    path: str
    groups: Mapping[str, tuple[Entry, ...]] = field(default_factory=dict)
    problems: tuple[Problem, ...] = ()
    warnings: tuple[Problem, ...] = ()

    def expand(self, name: str) -> list[str]:
        """The logins that a name stands for. While the file is broken any name may be an alias, so there are none."""
        if self.problems:
            return []
        if name not in self.groups:
            return [name]
        return [member.name for member in self.groups[name]]
