"""Finds the words of a command line that its text no longer has, and blanks the places that quote them."""

import re
from collections.abc import Set
from itertools import takewhile

from prowbot.engine.commands.parser.lines import BARE_START

REMOVED = "[removed]"

CODE_SPAN = re.compile(r"(?<!`)(`+)(?!`) ?(?P<content>.+?) ?(?<!`)\1(?!`)")
_COMMAND = re.compile(f"/[A-Za-z]|{BARE_START}")
_WORD = re.compile(r"""[^\s,@…"']+""")
# These stay on record after the name of a command, as they say what was decided.
_VERBS = ("apply", "cancel", "frozen", "no-issue", "plan", "refresh", "rotten", "stale", "unlock", "waive")


def is_command(line: str) -> bool:
    return bool(_COMMAND.match(line))


def removed_words(line: str, body: str) -> set[str]:
    """The words of a command's arguments that are nowhere in `body`, in lower case."""
    arguments = " ".join(line.split()[len(_name(line)) :]).replace(REMOVED, "")
    body = body.lower()
    return {word for word in _WORD.findall(arguments.lower()) if word not in body}


def without_arguments(line: str) -> str:
    return " ".join([*_name(line), REMOVED])


def spans_quoting(markdown: str, words: Set[str]) -> dict[str, str]:
    """Map each code span that has one of the words, or a label made of one, to its replacement."""
    replacements = {}
    for span in CODE_SPAN.finditer(markdown):
        content = span["content"]
        quoted = _WORD.findall(content.lower())
        if any(word in words or word.partition("/")[2] in words for word in quoted) or "…" in content:
            replacements[span[0]] = f"`{without_arguments(content) if is_command(content) else REMOVED}`"
    return replacements


def _name(line: str) -> list[str]:
    words = line.split()
    return [*words[:1], *takewhile(lambda word: word.lower() in _VERBS, words[1:])]
