"""Parses OWNERS files, Markdown headers and the aliases file. Problems are collected, never raised."""

import hashlib
import re
from collections.abc import Callable, Collection, Iterable
from threading import Lock
from typing import cast

from cachetools import LRUCache, cached

from prowbot.formats.patterns import Pattern
from prowbot.formats.problems import Problem
from prowbot.formats.typography import INVISIBLE, SPACES
from prowbot.formats.yaml import Yaml, YamlError, YamlList, YamlMap, load_yaml
from prowbot.model.spelling import nearest
from prowbot.owners.files import EMERITUS_ROLES, Aliases, Entry, OwnersFile, Role, Section

MAX_FILE_BYTES = 1024 * 1024

_TRUE = frozenset({"true", "yes", "y", "on"})
_FALSE = frozenset({"false", "no", "n", "off"})
_LOGIN_OR_TEAM = re.compile(r"[\w./-]+(\[bot\])?", re.ASCII)
_ODD_SPACE = re.compile("|".join(SPACES).encode())
_INVISIBLE = re.compile("|".join(INVISIBLE).encode())
_LIST_LINE = re.compile(rb"^ *+(?:- |[\w-]++: *+\[).*", re.MULTILINE)
_BARE_AT_SIGN = re.compile(rb"(^ *+- ++|[\[,] *+)@(?=\w)")

MAX_FILTERS = 200
MAX_FILTER_SIZE = 50_000  # RE2 instructions, for all the filters of a file; a usual one takes about 20
CACHE_BYTES = 32 * 1024 * 1024

_BYTES_PER_ITEM = 200  # about what an entry or a message takes in memory
_OPTIONS = ("no_parent_owners", "auto_approve_unowned_subfolders")
_LISTS = tuple(role.value for role in Role)
_TOP_KEYS = (*_LISTS, "filters", "options")
_HEADER_START = re.compile(rb"(?:\xef\xbb\xbf)?---[ \t]*+\r?\n")
_HEADER_END = re.compile(rb"^---[ \t]*+\r?$", re.MULTILINE)

_Parsed = OwnersFile | Aliases


def normal_login(name: str) -> str:
    return name.strip().removeprefix("@").lower()


class OwnersReader:
    def __init__(self, path: str) -> None:
        self.path = path
        self.problems: list[Problem] = []
        self.warnings: list[Problem] = []

    def error(self, line: int | None, message: str) -> None:
        self.problems.append(Problem(self.path, line, message))

    def warn(self, line: int | None, message: str) -> None:
        self.warnings.append(Problem(self.path, line, message))

    def document(self, data: bytes, is_free_text: Callable[[str], bool] = lambda key: False) -> Yaml:
        if len(data) > MAX_FILE_BYTES:
            self.error(None, "the file is larger than the limit of 1 MiB")
            return None

        # Text pasted from a web page has no-break and zero-width spaces, which YAML takes for letters.
        data = _ODD_SPACE.sub(b" ", _INVISIBLE.sub(b"", data))
        # People write `- @alice`, but YAML lets no unquoted value start with "@".
        data = _LIST_LINE.sub(lambda line: _BARE_AT_SIGN.sub(rb"\1", line[0]), data)
        try:
            return load_yaml(data, is_free_text=is_free_text, warn=self.warn)
        except YamlError as error:
            self.error(error.line, error.message)
            return None

    def mapping(self, value: Yaml, line: int, what: str) -> YamlMap:
        if not isinstance(value, YamlMap):
            if value is not None:
                self.error(line, f"{what} must hold `key: value` lines")
            return YamlMap(line)

        for key, repeated_on in value.duplicates:
            self.warn_of_repeat(key, repeated_on)
        return value

    def warn_of_repeat(self, key: str, line: int) -> None:
        self.warn(line, f"`{key}` is given more than once; only the last counts")

    def fields(self, value: Yaml, line: int, what: str, known: Collection[str]) -> YamlMap:
        """Return a mapping with its keys in lower case, and warn about repeated or misspelt keys."""
        written = self.mapping(value, line, what)
        fields = YamlMap(written.line)
        for key, content in written.items():
            name, key_line = key.lower(), written.line_of(key)
            if name in fields:
                self.warn_of_repeat(name, key_line)
            elif name not in known and (meant := nearest(name, known)):
                self.warn(key_line, f"`{key}` is ignored; did you mean `{meant[0]}`?")
            fields.put(name, content, key_line)
        return fields

    def flag(self, fields: YamlMap, key: str) -> bool:
        value = fields.get(key) or "false"
        word = value.lower() if isinstance(value, str) else None
        if word not in _TRUE | _FALSE:
            self.error(fields.line_of(key), f"`{key}` must be true or false")
        return word in _TRUE

    def entries(self, fields: YamlMap, key: str) -> tuple[Entry, ...]:
        items = fields.get(key)
        if not isinstance(items, YamlList):
            if items is not None:
                self.error(fields.line_of(key), f"`{key}` must be a list, with `- ` before each name")
            return ()

        entries = []
        for index, item in enumerate(items):
            if isinstance(item, YamlList | YamlMap):
                self.error(items.line_of(index), f"each item of `{key}` must be one name, not a list or `key: value`")
            elif item and item.strip():
                entries.append(Entry(item.strip(), items.line_of(index)))
        return tuple(entries)

    def logins(self, entries: Iterable[Entry]) -> tuple[Entry, ...]:
        logins = tuple(Entry(normal_login(entry.name), entry.line) for entry in entries)
        for login in logins:
            if not _LOGIN_OR_TEAM.fullmatch(login.name):
                self.warn(login.line, f"{login.name!r} is not a GitHub login; write one on each line, after `- `")
        return logins


def parse_owners(path: str, data: bytes) -> OwnersFile:
    """Reads an OWNERS file or, if the path ends in `.md`, the file's header."""
    parse = _parse_header if path.endswith(".md") else _parse_owners
    return cast(OwnersFile, _parse_cached(parse, path, data)[0])


def parse_aliases(path: str, data: bytes) -> Aliases:
    return cast(Aliases, _parse_cached(_parse_aliases, path, data)[0])


@cached(
    LRUCache(CACHE_BYTES, getsizeof=lambda result: result[1]),
    key=lambda parse, path, data: (parse, path, hashlib.sha256(data).digest()),
    lock=Lock(),
)
def _parse_cached(parse: Callable[[str, bytes], _Parsed], path: str, data: bytes) -> tuple[_Parsed, int]:
    """Return the parsed file and its approximate size in memory."""
    file = parse(path, data)
    entries = len(file.entries(*Role)) if isinstance(file, OwnersFile) else sum(map(len, file.groups.values()))
    items = 5 + entries + len(file.problems) + len(file.warnings)
    return file, len(data) + items * _BYTES_PER_ITEM


def _parse_owners(path: str, data: bytes) -> OwnersFile:
    reader = OwnersReader(path)
    fields = reader.fields(reader.document(data), 1, "an OWNERS file", _TOP_KEYS)
    top = _section(reader, fields, pattern=None)

    filters = []
    if not any(entries for role, entries in top.lists.items() if role not in EMERITUS_ROLES):
        filters = _filters(reader, fields)
    elif fields.get("filters"):
        reader.warn(
            fields.line_of("filters"),
            '`filters` is ignored because the file has a top-level list; move that list under the filter ".*"',
        )
    return _with_options(reader, fields, (top, *filters))


def _parse_header(path: str, data: bytes) -> OwnersFile:
    start = _HEADER_START.match(data)
    end = start and _HEADER_END.search(data, start.end(), MAX_FILE_BYTES)
    if not start or (not end and len(data) <= MAX_FILE_BYTES):
        return OwnersFile(path)

    reader = OwnersReader(path)
    header = reader.document(data[: end.start()] if end else data, lambda key: key.lower() not in _TOP_KEYS)
    if not isinstance(header, YamlMap):  # prose between two horizontal rules
        return OwnersFile(path, problems=tuple(reader.problems))

    fields = reader.fields(header, 1, "the header", (*_LISTS, "options"))
    return _with_options(reader, fields, (_section(reader, fields, pattern=None),))


def _section(reader: OwnersReader, fields: YamlMap, pattern: Pattern | None) -> Section:
    lists = {}
    for role in Role:
        if role in EMERITUS_ROLES:
            # Emeritus lists do not affect approval, so their errors are only warnings.
            aside = OwnersReader(reader.path)
            lists[role] = aside.logins(aside.entries(fields, role))
            reader.warnings += aside.problems
        elif role is Role.LABELS:
            lists[role] = reader.entries(fields, role)
        else:
            lists[role] = reader.logins(reader.entries(fields, role))
    return Section(pattern, lists)


def _filters(reader: OwnersReader, fields: YamlMap) -> list[Section]:
    filters = reader.mapping(fields.get("filters"), fields.line_of("filters"), "`filters`")
    if len(filters) > MAX_FILTERS:
        reader.error(fields.line_of("filters"), f"there are more filters than the limit of {MAX_FILTERS}")
        return []

    sections = []
    size = 0
    for source, value in filters.items():
        line = filters.line_of(source)
        try:
            pattern = None if source == ".*" else Pattern(source)
        except ValueError as error:
            reader.error(line, f"the filter is an {error}")
            break  # refusing a huge pattern is slow, so do it only once

        size += pattern.size if pattern else 0
        if size > MAX_FILTER_SIZE:
            reader.error(line, "the filters are too complex; use smaller repeat counts")
            break
        sections.append(_section(reader, reader.fields(value, line, "a filter", _LISTS), pattern))
    return sections


def _with_options(reader: OwnersReader, fields: YamlMap, sections: tuple[Section, ...]) -> OwnersFile:
    for option in _OPTIONS:
        if option in fields:
            reader.warn(fields.line_of(option), f"`{option}` is ignored here; indent it under `options:`")

    options = reader.fields(fields.get("options"), fields.line_of("options"), "`options`", _OPTIONS)
    return OwnersFile(
        reader.path,
        sections,
        no_parent_owners=reader.flag(options, "no_parent_owners"),
        auto_approve_unowned_subfolders=reader.flag(options, "auto_approve_unowned_subfolders"),
        problems=tuple(reader.problems),
        warnings=tuple(reader.warnings),
    )


def _parse_aliases(path: str, data: bytes) -> Aliases:
    reader = OwnersReader(path)
    fields = reader.fields(reader.document(data), 1, "an aliases file", ["aliases"])
    if not fields.get("aliases") and any(fields.values()):
        # Treating the file as empty would turn the name of every alias into a login.
        reader.error(fields.line, "the file defines no alias; indent each under `aliases:`")

    written = reader.mapping(fields.get("aliases"), fields.line_of("aliases"), "`aliases`")
    names = {normal_login(key) for key in written}
    groups: dict[str, tuple[Entry, ...]] = {}
    for key in written:
        name = normal_login(key)
        if name in groups:
            reader.warn_of_repeat(name, written.line_of(key))
        groups[name] = _members(reader, written, key, names)
    return Aliases(path, groups, tuple(reader.problems), tuple(reader.warnings))


def _members(reader: OwnersReader, groups: YamlMap, key: str, aliases: set[str]) -> tuple[Entry, ...]:
    group = groups[key]
    if isinstance(group, YamlMap):
        listed = tuple(Entry(login, group.line_of(login)) for login in group)
    else:
        listed = reader.entries(groups, key)
    if not listed and not isinstance(group, str):
        reader.warn(groups.line_of(key), f"the alias `{key}` has no members")

    own_name = normal_login(key)
    members = []
    for member in reader.logins(listed):
        # If another alias's name were treated as a login, anyone could register that login and get its rights.
        if member.name in aliases and member.name != own_name:
            reader.warn(member.line, f"`{member.name}` is ignored: an alias cannot hold another, so list its members")
        else:
            members.append(member)
    return tuple(members)
