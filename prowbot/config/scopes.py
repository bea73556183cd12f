"""Scopes say where a setting applies: `*`, `ORG` or `ORG/REPO`. As on GitHub, letter case does not matter."""

import re
from collections.abc import Iterable, Mapping
from typing import TypeVar

V = TypeVar("V")

EVERYWHERE = "*"

_ORG_OR_REPO = re.compile(r"[\w-]+(?:/[\w.-]+)?", re.ASCII)


def is_org_or_repo(name: str) -> bool:
    return _ORG_OR_REPO.fullmatch(name) is not None


def scopes_of(repo: str) -> tuple[str, ...]:
    """The scopes that cover `repo`, widest first, in lower case."""
    repo = repo.lower()
    return tuple(dict.fromkeys((EVERYWHERE, repo.partition("/")[0], repo)))


def for_repo(mapping: Mapping[str, V], repo: str) -> list[V]:
    """The values under `*`, the org and the repository, widest first."""
    return [value for scope in scopes_of(repo) for key, value in mapping.items() if key.lower() == scope]


def names_repo(names: Iterable[str], repo: str) -> bool:
    """Whether a list of orgs and repositories covers `repo`. As in Prow, `*` means nothing in such a list."""
    own = scopes_of(repo)[1:]
    return any(name.lower() in own for name in names)
