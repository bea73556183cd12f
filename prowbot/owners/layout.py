"""Which files of a repository say who owns what. Paths are git's: relative to the root, with slashes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from prowbot.formats.patterns import Pattern

BUILT_IN_DENYLIST = (Pattern(r"\.git$"), Pattern(r"_output$"), Pattern(r"vendor/.*/.*"))


def directory_of(path: str) -> str:
    return path.rpartition("/")[0]


def directories_above(path: str) -> Iterator[str]:
    """Nearest first. The last is the root, ""."""
    while path:
        path = path.rpartition("/")[0]
        yield path


@dataclass(frozen=True, slots=True)
class Layout:
    owners_name: str = "OWNERS"
    aliases_name: str = "OWNERS_ALIASES"
    markdown_headers: bool = False
    denylist: tuple[Pattern, ...] = BUILT_IN_DENYLIST

    def holds_owners(self, path: str) -> bool:
        """Whether a file at this path would be read: as an OWNERS file, as the aliases, or for its header."""
        if path == self.aliases_name:
            return True
        return (self.is_owners_file(path) or self._may_have_header(path)) and not self._is_hidden(path, {})

    def sources_for(self, paths: Iterable[str]) -> set[str]:
        """Every file that could bear on these paths, whether or not it exists."""
        sources = {self.aliases_name}
        hidden: dict[str, bool] = {}
        for path in paths:
            if not self._is_hidden(path, hidden) and self._may_have_header(path):
                sources.add(path)

        sources.update(self._owners_file_in(directory) for directory in hidden if not hidden[directory])
        return sources

    def is_owners_file(self, path: str) -> bool:
        """By its name alone."""
        return path.rpartition("/")[2] == self.owners_name

    def _owners_file_in(self, directory: str) -> str:
        return f"{directory}/{self.owners_name}" if directory else self.owners_name

    def _may_have_header(self, path: str) -> bool:
        return self.markdown_headers and path.endswith(".md")

    def _is_hidden(self, path: str, known: dict[str, bool]) -> bool:
        """Whether the denylist covers the file. Adds the answer for each directory above it to `known`."""
        hidden = False
        unknown = []
        for directory in directories_above(path):
            if directory in known:
                hidden = known[directory]
                break
            unknown.append(directory)

        for directory in reversed(unknown):
            if directory and not hidden:
                hidden = any(pattern.search(directory) for pattern in self.denylist)
            known[directory] = hidden
        return hidden
