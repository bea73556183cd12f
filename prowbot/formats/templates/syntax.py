"""Parses a Go template into a tree. `define`, `template`, `block`, `break` and `continue` are refused."""

import json
import re
from collections import deque
from dataclasses import dataclass
from typing import TypeAlias

from prowbot.formats.templates.functions import FUNCTIONS

MAX_SOURCE = 65_536
MAX_NESTING = 40

_STRING = r'"(?:[^"\\\n]|\\.)*+"|`[^`]*+`'
_ACTION = re.compile(rf'\{{\{{(-\s)?(/\*.*?\*/|(?:{_STRING}|[^"`])*?)(\s-)?\}}\}}', re.DOTALL)
_WORD = re.compile(rf"{_STRING}|:=|[$.\w-]+|\S")
_PATH = re.compile(r"(\$\w*)?((?:\.[A-Za-z_]\w*)*)|\.")
_CONSTANTS = {"true": True, "false": False, "nil": None}


class TemplateError(ValueError):
    pass


@dataclass(frozen=True, slots=True)
class Lookup:
    start: "str | Call"  # a variable, `.`, or what stood in parentheses
    fields: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Call:
    head: "str | Term"  # text names a function
    arguments: tuple["Term", ...] = ()


@dataclass(frozen=True, slots=True)
class Constant:
    value: object


@dataclass(frozen=True, slots=True)
class Action:
    keyword: str  # if, with, range, `=`, `:=`, or none to print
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
