"""What can be wrong with a changed OWNERS or aliases file. Nothing here does I/O."""

from collections.abc import Collection, Iterator

from prowbot.formats.problems import Problem
from prowbot.owners import Aliases, Entry, OwnersFile, Role

_PEOPLE = (Role.APPROVERS, Role.REVIEWERS)


def faults(file: OwnersFile, is_root: bool, denied_labels: Collection[str]) -> Iterator[Problem]:
    yield from file.problems
    if file.problems:
        return
    for label in file.entries(Role.LABELS):
        if label.name.lower() in denied_labels:
            yield Problem(file.path, label.line, f"OWNERS files may not set the label `{label.name}`")
    if is_root and not file.entries(Role.APPROVERS):
        yield Problem(file.path, None, "the root file must name at least one approver")


def logins(file: OwnersFile | Aliases | None, aliases: Aliases) -> list[Entry]:
    """The people that a file names directly, and so gives rights to."""
    if file is None:
        return []
    if isinstance(file, Aliases):
        return [member for members in file.groups.values() for member in members]
    return [entry for entry in file.entries(*_PEOPLE) if entry.name not in aliases.groups]
