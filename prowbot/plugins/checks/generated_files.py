"""Reads `.gitattributes` and `.generated_files`, so that `size` can ignore generated files. Bad lines are skipped."""

import asyncio
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from itertools import islice

import structlog
from pathspec import GitIgnoreSpec

from prowbot.api import Context, Pattern, Refused, facts

MAX_PATTERNS = 1000
MAX_PATH_LISTS = 20

log = structlog.get_logger()

_MARKS = {
    "linguist-generated": True,
    "linguist-generated=true": True,
    "linguist-generated=false": False,
    "-linguist-generated": False,
    "!linguist-generated": False,
}
_ATTRIBUTE_LINE = re.compile(r'"([^"]+)"(.*)|([^\s#!]\S*)(.*)')

# Unlike in .gitignore, a pattern that matches a directory does not match the files in it.
# So this character, which no name contains, is appended to both pattern and path to force a whole-path match.
_END = "\0"


@dataclass(frozen=True, slots=True)
class Attribute:
    pattern: Pattern
    generated: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class GeneratedFiles:
    """The rules by which a repository's files count as generated."""

    attributes: tuple[Attribute, ...] = ()
    paths: frozenset[str] = frozenset()
    path_prefixes: tuple[str, ...] = ()
    names: frozenset[str] = frozenset()
    name_prefixes: tuple[str, ...] = ()

    @classmethod
    def parse(cls, gitattributes: str, generated_files: str, path_lists: str = "") -> "GeneratedFiles":
        """Parse the two files. `path_lists` is the text of the files that `paths-from-repo` lines name."""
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


async def generated_on_base(ctx: Context) -> GeneratedFiles:
    """Read the lists from the base branch, so that a pull request cannot exempt its own files."""
    if not (tip := await facts.fresh_base_tip(ctx)):
        return GeneratedFiles()
    read = partial(_read_text, ctx, tip)
    gitattributes, generated_files = await asyncio.gather(read(".gitattributes"), read(".generated_files"))
    path_lists = await asyncio.gather(*map(read, _values(generated_files, "paths-from-repo")[:MAX_PATH_LISTS]))
    return await asyncio.to_thread(GeneratedFiles.parse, gitattributes, generated_files, "\n".join(path_lists))


async def _read_text(ctx: Context, commit: str, path: str) -> str:
    """Return a file's text, or "" if it is missing or too large."""
    try:
        content = await facts.read_file(ctx, commit, path)
    except Refused as refusal:
        if refusal.status != HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            raise
        log.warning("a list of generated files is too large to read", cause=str(refusal))
        return ""
    return (content or b"").decode("utf-8-sig", errors="replace")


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
    """Compile a glob with RE2, as Python's own engine can take hours over one with many stars."""
    whole = f"{glob}/*" if glob.endswith("/**") else glob
    try:
        regex = next((each.regex for each in GitIgnoreSpec.from_lines([whole + _END]).patterns), None)
        return Pattern(regex.pattern) if regex else None
    except (ValueError, re.error):
        return None
