"""The labels that repositories should define: those in labels.yaml, and those that plugins declare."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Self

import yaml
from pydantic import AfterValidator, AwareDatetime, Field, StringConstraints, model_validator

from prowbot.config.options import Options
from prowbot.config.reader import Node, Reader
from prowbot.config.renames import Rewrite, unchanged
from prowbot.config.scopes import ByScope, for_name
from prowbot.model.repos import PLAIN_COLOR, Label

FILE = "labels.yaml"


def _color(text: str) -> str:
    if not re.fullmatch(r"#?[0-9a-fA-F]{6}", text):
        raise ValueError("must be six hexadecimal digits, such as d73a4a")
    return text.removeprefix("#").lower()


class LabelEntry(Options):
    name: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=50)]
    color: Annotated[str, AfterValidator(_color)] | None = None
    description: Annotated[str, StringConstraints(strip_whitespace=True, max_length=100)] | None = None
    previously: tuple["LabelEntry", ...] = ()
    delete_after: AwareDatetime | None = Field(None, alias="deleteAfter")

    # Only Prow's documentation generator uses the following fields.
    target: str = ""
    added_by: str = Field("", alias="addedBy")
    prow_plugin: str = Field("", alias="prowPlugin")
    is_external_plugin: bool = Field(False, alias="isExternalPlugin")

    def applied_to(self, label: Label | None) -> Label:
        """Return the label as this entry defines it. Whatever the entry leaves out is kept from `label`."""
        color, description = (label.color, label.description) if label else (PLAIN_COLOR, "")
        return Label(self.name, self.color or color, description if self.description is None else self.description)

    def former(self) -> Iterator["LabelEntry"]:
        for entry in self.previously:
            yield entry
            yield from entry.former()


class CurrentEntry(LabelEntry):
    @model_validator(mode="after")
    def _has_color(self) -> Self:
        if not (self.color or self.delete_after):
            raise ValueError("`color` is required; leave out any `#`, which starts a comment")
        return self


class LabelList(Options):
    labels: tuple[CurrentEntry, ...] = ()

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        seen = set()
        for entry in self.labels:
            if entry.name.lower() in seen:
                raise ValueError(f"`{entry.name}` is listed twice; letter case does not tell labels apart")
            seen.add(entry.name.lower())
        return self


class LabelsFile(Options):
    default: LabelList = LabelList()
    orgs: ByScope[LabelList] = {}
    repos: ByScope[LabelList] = {}

    def entries_for(self, repo: str) -> dict[str, LabelEntry]:
        """Return a repository's entries by name in lower case. The levels add up, and the narrowest wins."""
        org = repo.partition("/")[0]
        levels = [self.default, *for_name(self.orgs, org), *for_name(self.repos, repo)]
        return {entry.name.lower(): entry for level in levels for entry in level.labels}


def read_labels(content: bytes, reader: Reader, rewrite: Rewrite = unchanged) -> LabelsFile | None:
    """Read labels.yaml. Return None if it is empty or has errors."""
    document = rewrite(reader.parse(content), reader)
    labels: LabelsFile | None = reader.read(Node(document, line=1), LabelsFile) if document is not None else None
    return labels


@dataclass(frozen=True, slots=True, kw_only=True)
class DeclaredLabel:
    """A label that a plugin declares. `Plugin.label` explains the fields."""

    entry: LabelEntry
    blocks: str = ""
    if_missing: str = ""
    remedy: str = ""
    command: str = ""
    kind: str = "label"
    is_suggestion: bool = False  # `labels sync` creates it, but the plugin sets it only if a person or the config asks
    plugin: str = ""
    is_built_in: bool = False

    @property
    def name(self) -> str:
        return self.entry.name

    def applies(self, enabled: Collection[str]) -> bool:
        """Return whether the declaration is in force. Built-in labels always are; others need their plugin enabled."""
        return self.is_built_in or self.plugin in enabled


DeclaredLabels = Mapping[str, DeclaredLabel]  # by name in lower case


def as_yaml(labels: DeclaredLabels) -> str:
    entries = [label.entry.model_dump(include={"name", "color", "description"}) for label in labels.values()]
    heading = "# The plugins' labels. Lists under `orgs: {ORG: …}` and `repos: {ORG/REPO: …}` add to them.\n"
    return heading + yaml.safe_dump({"default": {"labels": entries}}, sort_keys=False, allow_unicode=True)
