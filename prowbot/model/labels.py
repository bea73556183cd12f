"""A label as a repository defines it."""

from dataclasses import dataclass

PLAIN_COLOR = "ededed"  # of a label that GitHub creates by itself, when it is first put on an item


@dataclass(frozen=True, slots=True)
class Label:
    name: str
    color: str = PLAIN_COLOR
    description: str = ""

    @property
    def is_plain(self) -> bool:
        return self == Label(self.name)
