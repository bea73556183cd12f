"""The one parser for all slash commands. It does no I/O."""

from prowbot.engine.commands.parser.lines import KNOWN_ELSEWHERE, Match, Misuse, NearMiss, Parser
from prowbot.engine.commands.parser.markdown import command_lines, find_in_prose
from prowbot.engine.commands.parser.syntax import Syntax, is_reversal, split_names, unquoted

__all__ = [
    "KNOWN_ELSEWHERE",
    "Match",
    "Misuse",
    "NearMiss",
    "Parser",
    "Syntax",
    "command_lines",
    "find_in_prose",
    "is_reversal",
    "split_names",
    "unquoted",
]
