"""An error or a warning about a config or OWNERS file, with its location."""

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
