"""Fills a parsed Go template in, within a budget of steps and of output."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import Any

from prowbot.formats.templates.functions import FUNCTIONS, shown
from prowbot.formats.templates.syntax import Action, Call, Constant, Lookup, Part, TemplateError, Term

MAX_STEPS = 20_000
MAX_OUTPUT = 262_144

_Scope = ChainMap[str, Any]  # the variables, and `.`


class Rendering:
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
            self._write(shown(value))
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
