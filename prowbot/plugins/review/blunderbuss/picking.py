"""Chooses reviewers. The same inputs give the same people."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from prowbot.owners import Owners, People

MAX_REVIEWERS = 15  # GitHub's limit on one pull request


@dataclass(frozen=True, slots=True, kw_only=True)
class Search:
    count: int
    most: int | None = None
    use_approvers: bool = True
    excluded: frozenset[str] = frozenset()  # never picked
    counted: frozenset[str] = frozenset()  # asked already: never picked, and they count towards `count` and `most`
    busy: frozenset[str] = frozenset()  # picked only if required
    load: Mapping[str, int]  # each person's open review requests
    seed: str  # breaks the remaining ties, differently for each pull request

    def rank(self, login: str) -> tuple[int, bytes]:
        return self.load.get(login, 0), hashlib.sha256(f"{self.seed} {login}".encode()).digest()


@dataclass(frozen=True, slots=True)
class _Area:
    source: str
    layers: tuple[frozenset[str], ...]  # nearest first, without those who have stepped down


def pick_reviewers(owners: Owners, paths: Iterable[str], search: Search) -> list[str]:
    """One person for each OWNERS file, then more from the nearest outwards, then approvers; and all required ones."""
    ownerships = {owners.of(path) for path in paths}
    picked: list[str] = []
    _pick(_areas((each.reviewers, each.emeritus) for each in ownerships), search, picked)
    if search.use_approvers and len(search.counted) + len(picked) < search.count:
        _pick(_areas((each.approvers, each.emeritus) for each in ownerships), search, picked)

    room = max(0, min(search.most or MAX_REVIEWERS, MAX_REVIEWERS) - len(search.counted))
    required = {name for each in ownerships for name in each.required_reviewers - each.emeritus}
    return picked[:room] + sorted(required - search.excluded - search.counted - set(picked[:room]))


def _areas(people: Iterable[tuple[People, frozenset[str]]]) -> list[_Area]:
    areas = {
        _Area(each.source, active)
        for each, emeritus in people
        if each.source and (active := tuple(layer - emeritus for layer in each.layers if layer - emeritus))
    }
    return sorted(areas, key=lambda area: (area.source, [sorted(layer) for layer in area.layers]))


def _pick(areas: Sequence[_Area], search: Search, picked: list[str]) -> None:
    def best_first(people: frozenset[str]) -> list[str]:
        return sorted(people - search.excluded - search.counted - search.busy - set(picked), key=search.rank)

    served = set()
    for area in areas:
        if area.source not in served and not area.layers[0] & search.counted:
            picked += best_first(area.layers[0])[:1]
        served.add(area.source)
    for ring in _rings(areas):
        picked += best_first(ring)[: max(0, search.count - len(search.counted) - len(picked))]


def _rings(areas: Sequence[_Area]) -> Iterator[frozenset[str]]:
    """Everyone who is nearest to some file, then everyone who is next nearest, and so on."""
    nobody: frozenset[str] = frozenset()
    for layers in zip_longest(*(area.layers for area in areas), fillvalue=nobody):
        yield nobody.union(*layers)
