"""The one parser for all slash commands. It does no I/O."""

from prowbot.engine.commands.parser.markdown import command_lines
from prowbot.engine.commands.parser.reading import Match, Misuse, NearMiss, Parser
from prowbot.engine.commands.parser.syntax import Syntax
from prowbot.engine.commands.parser.typos import KNOWN_ELSEWHERE
from prowbot.engine.commands.parser.words import is_reversal, split_names, unquoted

__all__ = [
    "KNOWN_ELSEWHERE",
    "Match",
    "Misuse",
    "NearMiss",
    "Parser",
    "Syntax",
    "command_lines",
    "is_reversal",
    "split_names",
    "unquoted",
]
