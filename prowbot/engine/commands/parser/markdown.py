"""Finds the lines of a Markdown text that may be commands: those that GitHub shows as prose."""

import re
import secrets
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise

import cmarkgfm

from prowbot.engine.commands.parser.lines import BARE_START

_LINE_END = re.compile(r"\r\n?|\n")
_CANDIDATE = re.compile(rf"[ \u00a0\u202f]{{0,3}}(?=/[A-Za-z]|{BARE_START})")
_MARKED = re.compile("/([0-9a-f]{12})([0-9]+)x")
_BLANKS = str.maketrans("\t\u00a0\u202f", "   ")
_SPAN_OR_COMMENT = re.compile(r"(?P<span>`[^`]*`)|<!--.*?(?:-->|$)")

# Each branch accepts the end of the text, so an unclosed construct is scanned only once.
_HTML_TOKEN = re.compile(
    r"""
      <!--(?:-?>|.*?(?:--!?>|\Z))
    | <[!?][^>]*>?
    | <(?P<closing>/?)(?P<tag>[a-z][^\s/>]*) (?:=\s*"[^"]*"?|=\s*'[^']*'?|[^>])*+ >?
    | (?P<text>[^<]+)
    """,
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)


def command_lines(body: str) -> list[str]:
    """Return the lines of `body` that may be commands, in order, with their blanks tidied."""
    lines = _LINE_END.split(body)
    candidates = [number for number, line in enumerate(lines) if _CANDIDATE.match(line)]
    if not candidates:
        return []

    shown = _shown_as_prose(lines, candidates)
    return [_tidy(lines[number]) for number in candidates if number in shown]


def find_in_prose(pattern: re.Pattern[str], body: str) -> list[re.Match[str]]:
    """Return a pattern's matches in a Markdown text, without those that start in code or in an HTML comment."""
    matches = list(pattern.finditer(body))
    if not matches:
        return []

    pieces = [body[start:end] for start, end in pairwise([0, *(match.start() for match in matches), len(body)])]
    shown = _shown_as_prose(pieces, range(1, len(pieces)), separator="")
    return [match for number, match in enumerate(matches, 1) if number in shown]


def _shown_as_prose(pieces: list[str], candidates: Iterable[int], separator: str = "\n") -> set[int]:
    """Return the candidates that are prose. The parser gives no tree, so each is marked and then found in the HTML."""
    mark = secrets.token_hex(6)
    marked = list(pieces)
    for number in candidates:
        text = pieces[number].lstrip(" \u00a0\u202f")
        marked[number] = f"{pieces[number].removesuffix(text)}/{mark}{number}x{text}"

    markdown = separator.join(marked).encode(errors="replace").decode()  # cmarkgfm raises on a lone surrogate
    html = cmarkgfm.markdown_to_html(markdown, options=cmarkgfm.Options.CMARK_OPT_UNSAFE)
    return {int(number) for found, number in _MARKED.findall(" ".join(_prose(html))) if found == mark}


def _prose(html: str) -> Iterator[str]:
    """Yield the text that is outside code, comments and the tags themselves."""
    depth: Counter[str] = Counter()
    for token in _HTML_TOKEN.finditer(html):
        if token["tag"]:
            tag = token["tag"].lower()
            depth[tag] = max(0, depth[tag] + (-1 if token["closing"] else 1))
        elif token["text"] and not depth["pre"] and not depth["code"]:
            yield token["text"]


def _tidy(line: str) -> str:
    uncommented = _SPAN_OR_COMMENT.sub(lambda found: found["span"] or " ", line)
    return uncommented.translate(_BLANKS).strip()
