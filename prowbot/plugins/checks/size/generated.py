"""Which files are generated, by `.gitattributes` and `.generated_files`. A line that makes no sense is passed over."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from pathspec import GitIgnoreSpec

from prowbot.api import Pattern

MAX_PATTERNS = 1000

_MARKS = {
    "linguist-generated": True,
    "linguist-generated=true": True,
    "linguist-generated=false": False,
    "-linguist-generated": False,
    "!linguist-generated": False,
}
_ATTRIBUTE_LINE = re.compile(r'"([^"]+)"(.*)|([^\s#!]\S*)(.*)')

# Unlike in .gitignore, a pattern that matches a directory says nothing of the files in it.
# Ending both pattern and path with a character that no name holds keeps the match to the whole path.
_END = "\0"


@dataclass(frozen=True, slots=True)
class Attribute:
    pattern: Pattern
    generated: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Generated:
    attributes: tuple[Attribute, ...] = ()
    paths: frozenset[str] = frozenset()
    path_prefixes: tuple[str, ...] = ()
    names: frozenset[str] = frozenset()
    name_prefixes: tuple[str, ...] = ()

    @classmethod
    def parse(cls, gitattributes: str, generated_files: str, path_lists: str = "") -> "Generated":
        """`path_lists` is the text of the files that `path_lists_in` names."""
        listed = (line.strip() for line in path_lists.splitlines())
        return cls(
            attributes=tuple(islice(_attributes(gitattributes), MAX_PATTERNS)),
            paths=frozenset([*_values(generated_files, "path"), *listed]),
            path_prefixes=_values(generated_files, "path-prefix", "prefix"),
            names=frozenset(_values(generated_files, "file-name")),
            name_prefixes=_values(generated_files, "file-prefix"),
        )

    def includes(self, path: str) -> bool:
        name = path.rpartition("/")[2]
        marks = (each.generated for each in reversed(self.attributes) if each.pattern.search(path + _END))
        return (
            path in self.paths
            or path.startswith(self.path_prefixes)
            or name in self.names
            or name.startswith(self.name_prefixes)
            or next(marks, False)
        )


def path_lists_in(generated_files: str) -> tuple[str, ...]:
    return _values(generated_files, "paths-from-repo")


def _values(generated_files: str, *kinds: str) -> tuple[str, ...]:
    lines = (line.split() for line in generated_files.splitlines())
    return tuple(words[1] for words in lines if len(words) == 2 and words[0] in kinds)


def _attributes(gitattributes: str) -> Iterator[Attribute]:
    for line in gitattributes.splitlines():
        if not (match := _ATTRIBUTE_LINE.match(line.strip())):
            continue
        glob, words = (part for part in match.groups() if part is not None)
        marks = [_MARKS[word] for word in words.split() if word in _MARKS]
        if marks and (pattern := _pattern(glob)):
            yield Attribute(pattern, marks[-1])


def _pattern(glob: str) -> Pattern | None:
    """For RE2, as Python's own engine can take hours over a glob with many stars."""
    whole = f"{glob}/*" if glob.endswith("/**") else glob
    try:
        regex = next((each.regex for each in GitIgnoreSpec.from_lines([whole + _END]).patterns), None)
        return Pattern(regex.pattern) if regex else None
    except (ValueError, re.error):
        return None
