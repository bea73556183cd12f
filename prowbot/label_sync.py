"""Plans and applies the changes that bring a repository's labels in line with labels.yaml."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from prowbot.config.labels import LabelEntry
from prowbot.github import Writer
from prowbot.github.admin import RepoLabels
from prowbot.model.repos import Label


@dataclass(frozen=True, slots=True)
class Create:
    label: Label

    def __str__(self) -> str:
        return f"create {self.label.name!r}"


@dataclass(frozen=True, slots=True)
class Update:
    old: Label
    new: Label

    def __str__(self) -> str:
        pairs = {
            "name": (self.old.name, self.new.name),
            "colour": (self.old.color, self.new.color),
            "description": (self.old.description, self.new.description),
        }
        differences = ", ".join(f"{part} {new!r}" for part, (old, new) in pairs.items() if old != new)
        return f"change {self.old.name!r}: {differences}"


@dataclass(frozen=True, slots=True)
class Relabel:
    """Moves items from a label's former name to its current one, where both labels exist."""

    old: str
    new: str
    numbers: tuple[int, ...]

    def __str__(self) -> str:
        return f"replace {self.old!r} with {self.new!r} on its items ({len(self.numbers)}); a later run deletes it"


@dataclass(frozen=True, slots=True)
class Delete:
    name: str

    def __str__(self) -> str:
        return f"delete {self.name!r}, which also takes it off every item"


LabelEdit = Create | Update | Relabel | Delete


async def changes_for(entries: Collection[LabelEntry], labels: RepoLabels, now: datetime) -> list[LabelEdit]:
    """Plan the changes without making any. Labels that no entry mentions are left alone."""
    defined = {label.name.lower(): label for label in await labels.defined()}
    renamed = {each.name.lower() for entry in entries if not entry.delete_after for each in entry.former()}
    # If a former name is also listed for deletion, its items get the new label before it is deleted.
    retired = {entry.name.lower(): entry for entry in entries if entry.delete_after and entry.name.lower() in renamed}
    current = [(entry, defined.pop(entry.name.lower(), None)) for entry in entries if entry.name.lower() not in retired]
    changes: list[LabelEdit] = []
    for entry, label in current:
        if entry.delete_after:
            changes += [Delete(label.name)] if label and entry.delete_after <= now else []
            continue

        former = [(each, defined.pop(each.name.lower())) for each in entry.former() if each.name.lower() in defined]
        if former and not label:
            _, label = former.pop(0)  # a renamed label stays on all its items, closed ones too
        if not label:
            changes.append(Create(entry.applied_to(None)))
        elif entry.applied_to(label) != label:
            changes.append(Update(label, entry.applied_to(label)))

        for old_entry, old in former:
            if numbers := await labels.items_with(old.name):
                changes.append(Relabel(old.name, entry.name, tuple(numbers)))
            elif (retired.get(old.name.lower(), old_entry).delete_after or now) <= now:
                changes.append(Delete(old.name))
    return changes


async def apply_change(change: LabelEdit, labels: RepoLabels, writer: Writer) -> None:
    match change:
        case Create(label):
            await labels.create(label)
        case Update(old, new):
            await labels.update(old.name, new)
        case Delete(name):
            await labels.delete(name)
        case Relabel(old_name, new_name, numbers):
            for number in numbers:
                await writer.add_labels(number, [new_name])
                await writer.remove_label(number, old_name)
