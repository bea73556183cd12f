"""Finds the file and line that set a repository's option. This rereads the config folder, so only tools use it."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from prowbot.config.documents import FolderReader
from prowbot.config.reader import Node
from prowbot.config.scopes import scopes_of
from prowbot.config.sections import Layered, PerRepo, Section
from prowbot.formats.yaml import YamlMap


class Origins:
    def __init__(self, directory: Path, sections: Iterable[Section[Any]]) -> None:
        self._documents = FolderReader(directory).documents(sections)

    def of(self, file: str, key: str, option: str, repo: str) -> list[str]:
        """Return FILE:LINE for each place that sets an option, or the section if `option` is empty."""
        document = self._documents[file]
        node, section = document.nodes.get(key), document.sections.get(key)
        if node is None:
            return []

        narrowest_first = scopes_of(repo)[::-1]
        if isinstance(section, PerRepo):
            entries = [each for scope in narrowest_first for each in node.items() if scope in _listed(each)]
            found = [_option(entry, option) for entry in entries[:1]]
        elif isinstance(section, Layered):
            layers = (_option(node.field(scope), option) for scope in narrowest_first)
            found = [layer for layer in layers if layer.value is not None][:1]
        else:
            found = list(_parts_naming(_option(node, option), repo)) or [_option(node, option)]
        return list(dict.fromkeys(document.reader.where(each) for each in found if each.value is not None))


def _option(node: Node, option: str) -> Node:
    return node.field(option.lower()) if option else node


def _listed(entry: Node, key: str = "repos") -> set[str]:
    return {str(name.value).lower() for name in entry.field(key).items()}


def _parts_naming(node: Node, repo: str) -> Iterator[Node]:
    """Yield the parts of a shared section that name the repository or its org."""
    org, _, name = repo.lower().partition("/")
    for item in node.items():
        own = "/".join(str(part.value) for part in (item.field("org"), item.field("repo")) if part.value).lower()
        named = {own, *_listed(item), *_listed(item, "orgs")}
        if named & {org, repo.lower()} and repo.lower() not in _listed(item, "excludedrepos"):
            yield item
    for key in node.value if isinstance(node.value, YamlMap) else ():
        child = node.child(key)
        if key.lower().partition("@")[0] in ("*", repo.lower()):
            yield child
        elif key.lower() == org:
            yield from (child, child.field("repos").field(name))
        elif key.lower() == "orgs":
            yield from _parts_naming(child, repo)
