"""Reads YAML as Prow does, except that scalars stay text (`007`, `no`, `4.10`) and line numbers are kept."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import yaml
from yaml.reader import ReaderError

from prowbot.formats.typography import SPACES, describe_character, is_mistyped, suspect_character, unseen_character

MAX_DEPTH = 100
MAX_ALIASED_VALUES = 1_000_000  # how many values all the aliases of one file may expand to
CHARACTERS_PER_VALUE = 100  # long text counts as several values

_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_BOOLEANS = {
    spelling: meaning
    for meaning, words in ((True, ("true", "yes", "on", "y")), (False, ("false", "no", "off", "n")))
    for word in words
    for spelling in (word, word.title(), word.upper())
}
_WHOLE_NUMBER = re.compile(r"[-+]?(?:(?P<octal>0o?[0-7]{1,20})|0x[0-9a-fA-F]{1,15}|0|[1-9][0-9]{0,18})")
_TAB_BEFORE_NOTHING = re.compile(r"^\t[ \t]*+(?=#|\r?$)", re.MULTILINE)
_IN_PLACE_OF_A_SPACE = re.compile(rf"(?:-|[\w./-]+:)?([{SPACES}])")
_FREE_TEXT_KEY = re.compile(
    r"annotations|args|body|command|run|title|value|variables"
    r"|(?:\w+_)?(?:comment|description|explanation|message|summary|templates?)",
    re.IGNORECASE,
)
_SECOND_DOCUMENT = "a file may not hold a second document; remove this `---`, and join the parts with each key once"

Yaml: TypeAlias = "str | YamlList | YamlMap | None"


class YamlError(Exception):
    def __init__(self, message: str, line: int | None) -> None:
        super().__init__(message)
        self.message = message
        self.line = line


class Unquoted(str):
    """An unquoted boolean or whole number, kept as text. Code without a schema gets the typed value from `meaning`."""

    __slots__ = ()

    @property
    def meaning(self) -> bool | int:
        if number := _WHOLE_NUMBER.fullmatch(self):
            return int(self, 8 if number["octal"] else 0)
        return _BOOLEANS[self]


class YamlList(list[Yaml]):
    __slots__ = ("_lines", "line")

    def __init__(self, line: int = 1) -> None:
        self.line = line
        self._lines: list[int] = []

    def add(self, value: Yaml, line: int) -> None:
        self.append(value)
        self._lines.append(line)

    def line_of(self, index: int) -> int:
        return self._lines[index]


class YamlMap(dict[str, Yaml]):
    __slots__ = ("_lines", "duplicates", "line")

    def __init__(self, line: int = 1) -> None:
        self.line = line
        self.duplicates: list[tuple[str, int]] = []  # each repeat of a key, with the line of the repeat
        self._lines: dict[str, int] = {}

    def put(self, key: str, value: Yaml, line: int) -> None:
        self[key] = value
        self._lines[key] = line

    def line_of(self, key: str) -> int:
        """The line of the key, or of the mapping if it has no such key."""
        return self._lines.get(key, self.line)


def load_yaml(
    data: bytes,
    max_aliased: int = MAX_ALIASED_VALUES,
    is_free_text: Callable[[str], object] = _FREE_TEXT_KEY.fullmatch,
    warn: Callable[[int, str], None] = lambda line, message: None,
) -> Yaml:
    """Read the one document of a file. Aliases share their anchor's object, so treat the result as read-only.

    A look-alike character, such as a curly quote, is an error if it is certainly a mistake, and is otherwise passed to
    `warn`. Values under the keys that `is_free_text` accepts are not checked.
    """
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise YamlError("the file is not UTF-8 text; save it with the UTF-8 encoding", line) from None

    # libyaml refuses a leading tab even on a blank line or before a comment, where it indents nothing.
    text = _TAB_BEFORE_NOTHING.sub("", text)
    try:
        return _Reader(text, max_aliased, is_free_text, warn).only_document()
    except ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise YamlError("the file holds a control character; save it as plain UTF-8 text", line) from None
    except yaml.MarkedYAMLError as error:
        raise _explain(error, text) from None


def size_of(value: Yaml) -> int:
    """Return the number of values, keys included, after aliases are expanded."""
    if isinstance(value, dict):
        return 1 + sum(size_of(key) + size_of(inner) for key, inner in value.items())
    if isinstance(value, list):
        return 1 + sum(size_of(item) for item in value)
    return 1 + len(value or "") // CHARACTERS_PER_VALUE


def _explain(error: yaml.MarkedYAMLError, text: str) -> YamlError:
    mark = error.problem_mark
    if mark is None:
        return YamlError(f"invalid YAML: {error.problem}", None)

    line = mark.line + 1
    character = text[mark.index : mark.index + 1]
    if character == "\t":
        return YamlError("a tab is used for indentation; YAML allows only spaces", line)
    if character in ("@", "`"):
        return YamlError(f"a value cannot start with {character!r}; remove it, or put the value in quotes", line)

    for number, written in reversed(list(enumerate(text.split("\n"), 1))[max(line - 2, 0) : line]):
        if unseen := unseen_character(written):
            return YamlError(describe_character(unseen), number)

    message = f"invalid YAML: {error.problem}"
    if error.context and error.context_mark:
        message += f" ({error.context} from line {error.context_mark.line + 1})"
    return YamlError(message, line)


@dataclass(frozen=True, slots=True)
class _Anchor:
    value: Yaml
    size: int
    height: int


class _Reader:
    """Builds values from libyaml's events, so that parsing stops as soon as a limit is reached."""

    def __init__(
        self, text: str, max_aliased: int, is_free_text: Callable[[str], object], warn: Callable[[int, str], None]
    ) -> None:
        self._text = text
        self._warn = warn
        self._is_free_text = is_free_text
        self._in_free_text = False
        self._max_aliased = max_aliased
        self._next_event: Any = yaml.CBaseLoader(text).get_event
        self._anchors: dict[str, _Anchor | None] = {}  # None while the anchor's own value is being read
        self._size = 0  # the total read so far, with aliases expanded
        self._aliased = 0
        self._deepest = 0

    def only_document(self) -> Yaml:
        """Read the document, and refuse a second. An empty one, as after a final `---`, does not count."""
        self._next_event()  # the start of the stream
        document = None
        while type(start := self._next_event()) is not yaml.StreamEndEvent:
            content = self._next_event()
            if document is None:
                document = self._value(content, depth=0)
            elif not (_is_bare(content, "null") and content.value in _NULLS):
                raise YamlError(_SECOND_DOCUMENT, _line(start))
            self._next_event()  # the end of the document
        return document

    def _value(self, event: Any, depth: int) -> Yaml:
        if type(event) is yaml.AliasEvent:
            return self._alias(event, depth)
        if event.anchor is None:
            return self._content(event, depth)

        size_before, deepest_before = self._size, self._deepest
        self._deepest = depth
        self._anchors[event.anchor] = None
        value = self._content(event, depth)
        if self._anchors[event.anchor] is None:  # otherwise a nested anchor has reused the name, and that one wins
            self._anchors[event.anchor] = _Anchor(value, self._size - size_before, self._deepest - depth)
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _alias(self, event: Any, depth: int) -> Yaml:
        if event.anchor not in self._anchors:
            raise YamlError(f"*{event.anchor} names no anchor; put it in quotes if it is text", _line(event))
        anchor = self._anchors[event.anchor]
        if anchor is None:
            raise YamlError(f"the alias *{event.anchor} is inside its own anchor", _line(event))

        self._reach(depth + anchor.height, event)
        self._size += anchor.size
        self._aliased += anchor.size
        if self._aliased > self._max_aliased:
            raise YamlError(f"aliases expand to more than {self._max_aliased:,} values", _line(event))
        return anchor.value

    def _content(self, event: Any, depth: int) -> Yaml:
        if type(event) is yaml.ScalarEvent:
            text: str = event.value if event.value.isascii() else self._checked_text(event, depth)
            self._size += 1 + len(text) // CHARACTERS_PER_VALUE
            if text in _NULLS and _is_bare(event, "null"):
                return None
            if text in _BOOLEANS and _is_bare(event, "bool"):
                return Unquoted(text)
            return Unquoted(text) if _WHOLE_NUMBER.fullmatch(text) and _is_bare(event, "int") else text

        self._size += 1
        self._reach(depth + 1, event)
        if type(event) is yaml.SequenceStartEvent:
            return self._list(_line(event), depth + 1)
        return self._map(_line(event), depth + 1)

    def _checked_text(self, event: Any, depth: int) -> str:
        """Report a look-alike character in a scalar, because a name or a pattern that has one matches nothing."""
        text: str = event.value
        if not event.style:
            text = text.rstrip(SPACES + " ")
            if found := _IN_PLACE_OF_A_SPACE.match(text):
                raise YamlError(describe_character(found[1]), _line(event))

        character = suspect_character(text) if depth and not self._in_free_text else None
        # The character is absent from the source if it was written as an escape, which is allowed.
        if character and character in self._text[event.start_mark.index : event.end_mark.index]:
            escape = f"if it is meant, write \\u{ord(character):04x} between double quotes"
            message = f"{describe_character(character)}; {escape}"
            if is_mistyped(text, is_quoted=bool(event.style)):
                raise YamlError(message, _line(event))
            self._warn(_line(event), message)
        return text

    def _reach(self, depth: int, event: Any) -> None:
        if depth > MAX_DEPTH:
            raise YamlError(f"values are nested more than {MAX_DEPTH} levels deep", _line(event))
        self._deepest = max(self._deepest, depth)

    def _list(self, line: int, depth: int) -> YamlList:
        items = YamlList(line)
        while type(event := self._next_event()) is not yaml.SequenceEndEvent:
            items.add(self._value(event, depth), _line(event))
        return items

    def _map(self, line: int, depth: int) -> YamlMap:
        entries = YamlMap(line)
        written: set[str] = set()
        in_free_text = self._in_free_text
        while type(event := self._next_event()) is not yaml.MappingEndEvent:
            key = self._key(event, depth)
            self._in_free_text = in_free_text or bool(self._is_free_text(key))
            value = self._value(self._next_event(), depth)
            self._in_free_text = in_free_text
            if key == "<<" and _is_bare(event, "merge"):
                _merge(entries, value, _line(event))
                continue

            if key in written:
                entries.duplicates.append((key, _line(event)))
            written.add(key)
            entries.put(key, value, _line(event))
        return entries

    def _key(self, event: Any, depth: int) -> str:
        key = self._value(event, depth)
        if key is None and type(event) is yaml.ScalarEvent:
            return str(event.value)
        if not isinstance(key, str):
            raise YamlError("a key must be text; put it in quotes if it starts with [ or {", _line(event))
        return str(key)


def _merge(entries: YamlMap, value: Yaml, line: int) -> None:
    """Apply `<<`. As in Prow, it overrides the keys above it. In a list of mappings, the earlier one wins."""
    for source in reversed(value) if isinstance(value, YamlList) else [value]:
        if not isinstance(source, YamlMap):
            raise YamlError("<< takes a mapping or a list of mappings", line)
        for key, merged in source.items():
            entries.put(key, merged, source.line_of(key))


def _is_bare(event: Any, tag: str) -> bool:
    """Return whether a scalar has the YAML type `tag`: it is unquoted and untagged, or it has exactly that tag."""
    if type(event) is not yaml.ScalarEvent:
        return False
    return event.tag == f"tag:yaml.org,2002:{tag}" or (event.tag is None and not event.style)


def _line(event: Any) -> int:
    line: int = event.start_mark.line + 1
    return line
