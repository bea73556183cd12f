"""The part of Go's text/template language that Prow configs use: parsing, rendering and checking of fields.

`define`, `template`, `block`, `break` and `continue` are refused.
"""

import json
import operator
import re
from collections import ChainMap, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeAlias
from urllib.parse import quote_plus

from pydantic import GetCoreSchemaHandler
from pydantic_core import CoreSchema

from prowbot.formats.patterns import schema_of_source

MAX_SOURCE = 65_536
MAX_NESTING = 40

_STRING = r'"(?:[^"\\\n]|\\.)*+"|`[^`]*+`'
_ACTION = re.compile(rf'\{{\{{(-\s)?(/\*.*?\*/|(?:{_STRING}|[^"`])*?)(\s-)?\}}\}}', re.DOTALL)
_WORD = re.compile(rf"{_STRING}|:=|[$.\w-]+|\S")
_PATH = re.compile(r"(\$\w*)?((?:\.[A-Za-z_]\w*)*)|\.")
_CONSTANTS = {"true": True, "false": False, "nil": None}

MAX_STEPS = 20_000
MAX_OUTPUT = 262_144

_Scope = ChainMap[str, Any]  # the variables, and `.`


class Template:
    """A Go template, and the type of such an option. An invalid one raises TemplateError."""

    def __init__(self, source: str) -> None:
        self.source = source
        try:
            self._parts = parse(source)
        except TemplateError as error:
            raise TemplateError(f"invalid template: {error}") from None

    def render(self, values: Mapping[str, object]) -> str:
        """Fill in the template. A missing field or an exceeded limit raises TemplateError."""
        rendering = Renderer()
        try:
            rendering.run(self._parts, _Scope({".": values, "$": values}))
        except (TypeError, ValueError, LookupError, AttributeError) as error:
            raise TemplateError(f"the template cannot be filled in: {error}") from None
        return "".join(rendering.output)

    def unknown_fields(self, example: Mapping[str, object]) -> dict[str, list[str]]:
        """Return each field that the template uses and `example` lacks, with the fields that are available there."""
        check = FieldCheck()
        check.run(self._parts, _Scope({".": example, "$": example}))
        return check.unknown

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Template) and other.source == self.source

    def __hash__(self) -> int:
        return hash(self.source)

    def __str__(self) -> str:
        return self.source

    @classmethod
    def __get_pydantic_core_schema__(cls, source: type, handler: GetCoreSchemaHandler) -> CoreSchema:
        return schema_of_source(cls)


class TemplateError(ValueError):
    pass


@dataclass(frozen=True, slots=True)
class Lookup:
    start: "str | Call"  # a variable, `.`, or an expression in parentheses
    fields: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Call:
    head: "str | Term"  # a str is the name of a function
    arguments: tuple["Term", ...] = ()


@dataclass(frozen=True, slots=True)
class Constant:
    value: object


@dataclass(frozen=True, slots=True)
class Action:
    keyword: str  # if, with, range, `=` or `:=`; empty for an action that prints its value
    variables: tuple[str, ...]
    value: Call
    then: tuple["Part", ...] = ()
    otherwise: tuple["Part", ...] = ()


Term: TypeAlias = Lookup | Call | Constant
Part: TypeAlias = str | Action
_Pieces: TypeAlias = deque[str | deque[str]]  # text, or the words of an action


def parse(source: str) -> tuple[Part, ...]:
    if len(source) > MAX_SOURCE:
        raise TemplateError(f"it is longer than {MAX_SOURCE:,} characters")
    pieces = _split(source)
    parts = _parts(pieces, 0)
    if pieces:
        raise TemplateError(f"`{pieces[0][0]}` has no `if`, `with` or `range` before it")
    return parts


def _split(source: str) -> _Pieces:
    pieces: _Pieces = deque()
    position, trim = 0, False
    while (start := source.find("{{", position)) >= 0:
        action = _ACTION.match(source, start)
        if not action or not action[2].strip():
            raise TemplateError("an action is empty, or lacks its `}}` or a closing quote")
        text = source[position:start].lstrip() if trim else source[position:start]
        pieces.append(text.rstrip() if action[1] else text)
        if not action[2].startswith("/*"):
            # A dot straight after `)` selects a field of the result.
            words = _WORD.finditer(action[2])
            pieces.append(deque(")" + w[0] if _selects(w) else w[0] for w in words))
        position, trim = action.end(), bool(action[3])
    pieces.append(source[position:].lstrip() if trim else source[position:])
    return pieces


def _selects(word: re.Match[str]) -> bool:
    return word[0].startswith(".") and word.string[word.start() - 1 : word.start()] == ")"


def _parts(pieces: _Pieces, depth: int) -> tuple[Part, ...]:
    parts: list[Part] = []
    while pieces and (isinstance(pieces[0], str) or pieces[0][0] not in ("else", "end")):
        piece = pieces.popleft()
        parts.append(piece if isinstance(piece, str) else _action(piece, pieces, depth + 1))
    return tuple(parts)


def _action(words: deque[str], pieces: _Pieces, depth: int) -> Action:
    keyword = words.popleft() if words[0] in ("if", "with", "range") else ""
    operator = next((word for word in words if word in (":=", "=")), "")
    variables = tuple(word for word in iter(words.popleft, operator) if word != ",") if operator else ()
    value = _pipeline(words, depth)
    if words:
        raise TemplateError("a `)` has no `(`")
    if not keyword:
        return Action(operator, variables, value)

    then, otherwise = _parts(pieces, depth), tuple[Part, ...]()
    closer = deque(pieces.popleft() if pieces else ())
    if closer and closer[0] == "else":
        closer.popleft()
        if closer and closer[0] in ("if", "with"):
            return Action(keyword, variables, value, then, (_action(closer, pieces, depth + 1),))
        otherwise = _parts(pieces, depth)
        closer.extend(pieces.popleft() if pieces else ())
    if list(closer) != ["end"]:
        raise TemplateError(f"`{keyword}` has no `end`")
    return Action(keyword, variables, value, then, otherwise)


def _pipeline(words: deque[str], depth: int, piped: tuple[Term, ...] = ()) -> Call:
    if depth > MAX_NESTING:
        raise TemplateError(f"it nests more than {MAX_NESTING} levels deep")
    if not words:
        raise TemplateError("a value is missing")
    head = words.popleft() if words[0] in FUNCTIONS else _term(words, depth)
    arguments = []
    while words and words[0] not in ("|", ")"):
        arguments.append(_term(words, depth))
    call = Call(head, (*arguments, *piped))
    if words and words[0] == "|":
        words.popleft()
        return _pipeline(words, depth + 1, (call,))
    return call


def _term(words: deque[str], depth: int) -> Term:
    word = words.popleft()
    if word == "(":
        inner = _pipeline(words, depth + 1)
        if not words:
            raise TemplateError("a `(` has no `)`")
        words.popleft()
        return Lookup(inner, _fields(words.popleft()[1:])) if words and words[0].startswith(").") else inner
    if word in _CONSTANTS:
        return Constant(_CONSTANTS[word])
    if word.startswith("`"):
        return Constant(word[1:-1])
    if path := _PATH.fullmatch(word):
        return Lookup(path[1] or ".", _fields(path[2] or ""))
    try:
        return Constant(json.loads(word, strict=False))
    except ValueError:
        raise TemplateError(f"`{word:.40}` is not supported") from None


def _fields(path: str) -> tuple[str, ...]:
    return tuple(path.split(".")[1:])


class Renderer:
    def __init__(self) -> None:
        self.output: list[str] = []
        self._steps = 0
        self._length = 0

    def run(self, parts: Sequence[Part], scope: _Scope) -> None:
        self._step()
        for part in parts:
            if isinstance(part, str):
                self._write(part)
            else:
                self._act(part, scope)

    def _act(self, action: Action, scope: _Scope) -> None:
        value = self._value(action.value, scope)
        named = dict.fromkeys(action.variables, value)
        if not action.keyword:
            self._write(_to_text(value))
        elif action.keyword == ":=":
            scope.update(named)
        elif action.keyword == "=":
            for name in named:
                next((level for level in scope.maps if name in level), scope)[name] = value
        elif not value:
            self.run(action.otherwise, scope.new_child(named))
        elif action.keyword == "range":
            for key, item in sorted(value.items()) if isinstance(value, Mapping) else enumerate(value):
                named = dict(zip(reversed(action.variables), (item, key), strict=False))
                self.run(action.then, scope.new_child({**named, ".": item}))
        else:
            self.run(action.then, scope.new_child({**named, ".": value} if action.keyword == "with" else named))

    def _value(self, term: Term, scope: _Scope) -> Any:
        self._step()
        if isinstance(term, Constant):
            return term.value
        if isinstance(term, Call):
            return self._call(term, scope)
        return self._look_up(term, scope)

    def _look_up(self, lookup: Lookup, scope: _Scope) -> Any:
        if isinstance(lookup.start, str) and lookup.start not in scope:
            raise TemplateError(f"`{lookup.start}` is not defined")
        value = scope[lookup.start] if isinstance(lookup.start, str) else self._value(lookup.start, scope)
        for name in lookup.fields:
            if not isinstance(value, Mapping) or name not in value:
                raise TemplateError(f"there is no field `.{name}`")
            value = value[name]
        return value

    def _call(self, call: Call, scope: _Scope) -> Any:
        head = FUNCTIONS[call.head] if isinstance(call.head, str) else self._value(call.head, scope)
        if not call.arguments and not callable(head):
            return head

        arguments, length = [], 0
        for term in call.arguments:
            arguments.append(value := self._value(term, scope))
            length += len(value) if isinstance(value, str) else 0
            self._check(length)
            if call.head == ("or" if value else "and"):
                break
        self._step(length // 1000)
        return head(*arguments)

    def _step(self, steps: int = 1) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise TemplateError(f"it takes more than {MAX_STEPS:,} steps")

    def _write(self, text: str) -> None:
        self._step()
        self._length += len(text)
        self._check(self._length)
        self.output.append(text)

    def _check(self, length: int) -> None:
        if length > MAX_OUTPUT:
            raise TemplateError(f"it makes more than {MAX_OUTPUT:,} characters")


def _to_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list | tuple):
        return f"[{' '.join(map(_to_text, value))}]"
    return "" if value is None else str(value)


def _printf(layout: str, *values: object) -> str:
    if re.search(r"%[^sdvq]", layout.replace("%%", "") + " "):
        raise ValueError("`printf` knows only %s, %d, %v and %q")
    verbs = [verb for verb in re.findall(r"%(.)", layout) if verb != "%"]
    texts = [
        json.dumps(_to_text(value), ensure_ascii=False) if verb == "q" else _to_text(value)
        for verb, value in zip(verbs, values, strict=True)
    ]
    return re.sub(r"%(.)", lambda verb: "%" if verb[1] == "%" else texts.pop(0), layout)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "and": lambda *values: values[-1],  # the renderer stops at the first value that decides
    "or": lambda *values: values[-1],
    "not": operator.not_,
    "eq": lambda first, *others: first in others,
    "ne": operator.ne,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
    "len": len,
    "index": lambda value, *keys: reduce(lambda at, key: at.get(key) if isinstance(at, dict) else at[key], keys, value),
    "slice": lambda value, start=0, end=None: value[start:end],
    "print": lambda *values: "".join(map(_to_text, values)),
    "println": lambda *values: " ".join(map(_to_text, values)) + "\n",
    "printf": _printf,
    "urlquery": lambda value: quote_plus(_to_text(value)),
}


class FieldCheck:
    """Finds unknown fields without rendering. Scopes hold example values, or None where the shape is unknown."""

    def __init__(self) -> None:
        self.unknown: dict[str, list[str]] = {}  # each unknown field, with the fields that are available there

    def run(self, parts: Sequence[Part], scope: _Scope) -> None:
        for part in parts:
            if isinstance(part, Action):
                self._check(part, scope)

    def _check(self, action: Action, scope: _Scope) -> None:
        value = self._example(action.value, scope)
        named = dict.fromkeys(action.variables, value)
        if action.keyword in ("", ":=", "="):
            scope.update(named)
            return

        inner = {**named, ".": value} if action.keyword == "with" else named
        if action.keyword == "range":
            item = _first(value)
            inner = dict(zip(reversed(action.variables), (item, None), strict=False)) | {".": item}
        self.run(action.then, scope.new_child(inner))
        self.run(action.otherwise, scope.new_child(named))

    def _example(self, term: Term, scope: _Scope) -> object:
        if isinstance(term, Constant):
            return None
        if isinstance(term, Lookup):
            return self._look_up(term, scope)
        return self._call(term, scope)

    def _call(self, call: Call, scope: _Scope) -> object:
        arguments = [self._example(argument, scope) for argument in call.arguments]
        if not isinstance(call.head, str):
            return self._example(call.head, scope)
        return _first(arguments[0]) if call.head == "index" and len(arguments) == 2 else None

    def _look_up(self, lookup: Lookup, scope: _Scope) -> object:
        value = scope.get(lookup.start) if isinstance(lookup.start, str) else self._example(lookup.start, scope)
        for name in lookup.fields:
            if value is None:
                return None
            fields = value if isinstance(value, Mapping) else {}
            if name not in fields:
                self.unknown.setdefault(name, list(fields))
            value = fields.get(name)
        return value


def _first(value: object) -> object:
    return value[0] if isinstance(value, list) and value else None
