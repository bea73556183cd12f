"""Reads one line as a command, a misused command, a typo, or none of our business."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from prowbot.engine.commands.parser.bare import BARE_NAME, could_be_prose, is_prose
from prowbot.engine.commands.parser.syntax import Arguments, Spelling, Syntax
from prowbot.engine.commands.parser.typos import KNOWN_ELSEWHERE, intended_name, is_slip
from prowbot.engine.commands.parser.words import after_word, is_question

_COMMAND = re.compile(r"/([A-Za-z][A-Za-z0-9]*+(?:[-_][A-Za-z0-9]++)*+)(.*)", re.DOTALL)
_OTHER_WORD_FOR_CANCEL = re.compile("cancell?ed|clear|delete|false|lift(?:ed)?|removed?|revoke|undo|unhold")


@dataclass(frozen=True, slots=True)
class Match:
    syntax: Syntax
    name: str  # the spelling used, in lower case and without the slash
    arguments: Arguments


@dataclass(frozen=True, slots=True)
class Misuse:
    """A known name, with words that fit none of its syntaxes."""

    name: str
    syntaxes: tuple[Syntax, ...]


@dataclass(frozen=True, slots=True)
class NearMiss:
    typed: str  # the part that was mistyped, from the slash on
    suggestion: str


class Parser:
    def __init__(self, syntaxes: Iterable[Syntax], known_elsewhere: frozenset[str] = KNOWN_ELSEWHERE) -> None:
        self._known_elsewhere = known_elsewhere
        self._by_name: dict[str, dict[Spelling, list[Syntax]]] = {}
        for syntax in syntaxes:
            for spelling in syntax.spellings:
                self._by_name.setdefault(spelling.name, {}).setdefault(spelling, []).append(syntax)

    def read(self, line: str) -> Match | Misuse | NearMiss | None:
        """Reads a line as `command_lines` gives it."""
        if not line.startswith("/"):
            return self._read_bare(line)
        command = _COMMAND.fullmatch(line.rstrip())
        if command is None or after_word(command[2]) is None:
            return None

        typed, rest = command.groups()
        name = typed.lower()
        if name in self._by_name:
            return self._mistyped_words(typed, rest) or self._match(name, rest) or self._misuse(name)
        if name in self._known_elsewhere:
            return None
        return self._mistyped_name(typed, rest)

    def _read_bare(self, line: str) -> Match | Misuse | NearMiss | None:
        if BARE_NAME not in self._by_name or is_prose(line):
            return None
        reading = self.read(f"/{line}")
        if isinstance(reading, NearMiss):
            return NearMiss(reading.typed.removeprefix("/"), reading.suggestion.removeprefix("/"))
        return None if isinstance(reading, Misuse) and could_be_prose(line) else reading

    def _spelling(self, name: str, rest: str) -> Spelling | None:
        present = [spelling for spelling in self._by_name[name] if spelling.after(rest) is not None]
        return max(present, key=lambda spelling: len(spelling.words), default=None)

    def _match(self, name: str, rest: str) -> Match | None:
        # Only the longest spelling is tried: a botched `/x cancel` must never run as `/x`.
        spelling = self._spelling(name, rest)
        if spelling is None:
            return None

        asked = is_question(rest) and "?" not in spelling.words
        for syntax in self._by_name[name][spelling]:
            arguments = syntax.bind(spelling.after(rest) or "")
            if "flags" in syntax.parameters and is_question(rest[-1:]):
                continue  # unlike a reason, flags cannot end in a question
            if arguments is not None and (syntax.takes_free_text or not asked):
                return Match(syntax, name, arguments)
        return None

    def _misuse(self, name: str) -> Misuse:
        syntaxes = (syntax for group in self._by_name[name].values() for syntax in group)
        return Misuse(name, tuple(dict.fromkeys(syntaxes)))

    def _mistyped_words(self, typed: str, rest: str) -> NearMiss | None:
        """Catches `/hold cancle`, which would otherwise hold with "cancle" as the reason."""
        name = typed.lower()
        present = self._spelling(name, rest)
        words_present = len(present.words) if present else 0
        words = rest.strip(" .,:;!")
        if _OTHER_WORD_FOR_CANCEL.fullmatch(words.lower()):
            words = "cancel"
        for spelling in self._by_name[name]:
            if len(spelling.words) > words_present and is_slip(words, " ".join(spelling.words)):
                return NearMiss(f"/{typed}{rest}", str(spelling))
        return None

    def _mistyped_name(self, typed: str, rest: str) -> NearMiss | None:
        name = intended_name(typed.lower(), self._by_name)
        if name is None:
            return self._split_name(typed, rest)

        also_mistyped = self._mistyped_words(name, rest)
        suggestion = also_mistyped.suggestion if also_mistyped else self._spelling(name, rest) or f"/{name}"
        return NearMiss(f"/{typed}", str(suggestion))

    def _split_name(self, typed: str, rest: str) -> NearMiss | None:
        """Catches a blank inside a name, as in `/remove kind bug`."""
        second = rest.lstrip().partition(" ")[0]
        for name in (f"{typed}-{second}".lower(), f"{typed}{second}".lower()):
            if name in self._by_name:
                return NearMiss(f"/{typed} {second}", f"/{name}")
        return None
