"""Scopes say where a setting applies: `*`, `ORG` or `ORG/REPO`. As on GitHub, letter case does not matter."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Annotated, Any, Protocol, TypeVar

from pydantic import AfterValidator

V = TypeVar("V")

EVERYWHERE = "*"

_ORG_OR_REPO = re.compile(r"[\w-]+(?:/[\w.-]+)?", re.ASCII)


class _Map(dict[str, V]):
    @cached_property
    def folded(self) -> dict[str, list[V]]:
        folded: dict[str, list[V]] = {}
        for key, value in self.items():
            folded.setdefault(key.lower(), []).append(value)
        return folded


class _Names(tuple[str, ...]):
    @cached_property
    def folded(self) -> frozenset[str]:
        return frozenset(name.lower() for name in self)


class Scoped(Protocol):
    @property
    def scopes(self) -> Iterable[str]: ...


S = TypeVar("S", bound=Scoped)


class _Entries(tuple[S, ...]):
    @cached_property
    def places(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for place, entry in enumerate(self):
            for scope in entry.scopes:
                places.setdefault(scope.lower(), []).append(place)
        return places


# Options of these types keep an index, so that a look-up costs the same however many repositories they name.
ByScope = Annotated[dict[str, V], AfterValidator(lambda mapping: _Map(mapping))]
Scopes = Annotated[tuple[str, ...], AfterValidator(lambda names: _Names(names))]


def indexed(value: Any) -> Any:
    """Give a whole section that is a map or a list the same index as `ByScope` has."""
    return _Map(value) if isinstance(value, dict) else _Entries(value) if isinstance(value, tuple) else value


def entries_for(entries: Sequence[S], repo: str) -> list[S]:
    """Return the entries whose `scopes` attribute names the repository or its organisation, in their order."""
    places = (entries if isinstance(entries, _Entries) else _Entries(entries)).places
    return [entries[place] for place in sorted({at for scope in scopes_of(repo)[1:] for at in places.get(scope, ())})]


def is_org_or_repo(name: str) -> bool:
    return _ORG_OR_REPO.fullmatch(name) is not None


@lru_cache(maxsize=4096)
def scopes_of(repo: str) -> tuple[str, ...]:
    """The scopes that cover `repo`, widest first, in lower case."""
    repo = repo.lower()
    return tuple(dict.fromkeys((EVERYWHERE, repo.partition("/")[0], repo)))


def for_name(mapping: Mapping[str, V], name: str) -> list[V]:
    """Return the values under `name`, in any letter case."""
    index: _Map[V] = mapping if isinstance(mapping, _Map) else _Map(mapping)
    return index.folded.get(name.lower(), [])


def for_repo(mapping: Mapping[str, V], repo: str) -> list[V]:
    """Return the values under `*`, the organisation and the repository, widest first."""
    return [value for scope in scopes_of(repo) for value in for_name(mapping, scope)]


def names_repo(names: Iterable[str], repo: str) -> bool:
    """Say whether a list of organisations and repositories covers `repo`. As in Prow, `*` means nothing here."""
    index = names if isinstance(names, _Names) else _Names(names)
    return not index.folded.isdisjoint(scopes_of(repo)[1:])
