"""One page of a list. Nothing is counted, so a page costs the same however long the list is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")

PAGE_SIZE = 50
MAX_PAGE = 10_000


@dataclass(frozen=True, slots=True)
class Listing(Generic[T]):
    rows: Sequence[T]
    previous: str | None = None
    next: str | None = None

    def as_json(self, shape: Callable[[T], object]) -> dict[str, object]:
        return {"items": [shape(row) for row in self.rows], "next": self.next}
