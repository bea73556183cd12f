"""A fault in a file that someone wrote, with the place to look."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Problem:
    file: str
    line: int | None
    message: str
    lacks: tuple[str, str] | None = None  # the kind and name of an unsupported Prow feature, if that is the problem

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        return f"{place}: {self.message}"
