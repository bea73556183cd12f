"""Finds the release-note code block in a description. A block counts only if GitHub would display it."""

import re
import secrets
from functools import lru_cache

import cmarkgfm

MAX_PARENTS = 20  # the most source pull requests that are read for one backport
MAX_TICKS = 80  # backticks in a row; GitHub's parser does not count the length of a fence beyond 255

_OPENING = re.compile(
    r"(?<![`~])(?P<tagged>`{3,}+|~{3,}+)[ \t]*+(?i:release-notes?)\b"
    r"|Release note\*\*:\s*+(?:<!--[^<>]*+>\s*+)?(?P<untagged>`{3,}+)(?=\s)"
)
_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)?")
_HTML_COMMENT = re.compile(r"<!--(?:-?>|.*?(?:--!?>|\Z))", re.DOTALL)
_CODE = re.compile(r"<code\b.*?(?:</code>|\Z)", re.DOTALL)


@lru_cache(maxsize=64)
def note_in(text: str) -> str | None:
    """Return the text of the first release-note block, or None if there is no block."""
    if not (opening := _first_opening(text)):
        return None
    closing = _closing(text, opening)
    note = text[opening.end() : closing[0] if closing else None]
    margin = _margin(text, opening)
    return re.sub(rf"(?<=[\r\n])[ \t>]{{0,{len(margin)}}}", "", note).strip()


def with_note(text: str, note: str) -> str | None:
    """Return the text with `note` in its first block, or None if there is no block or it is never closed."""
    opening = _first_opening(text)
    if not opening or not (closing := _closing(text, opening)):
        return None
    block = block_of(note).replace("\n", f"\n{_margin(text, opening)}")
    return text[: _fence_start(opening)] + block + text[closing[1] :]


def block_of(note: str) -> str:
    """Write a block whose fence no line of the note can close."""
    note = re.sub(f"`{{{MAX_TICKS},}}", "`" * MAX_TICKS, note)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", note))])
    return f"{fence}release-note\n{note}\n{fence}"


def _first_opening(text: str) -> re.Match[str] | None:
    """Find the first opening fence outside HTML comments and other code, preferring a true block to an inline one.

    GitHub's parser exposes no tree, so this marks each opening and looks where the mark ends up.
    """
    openings = list(_OPENING.finditer(text))
    if not openings:
        return None

    mark = secrets.token_hex(6)
    cuts = [_fence_start(opening) + len(_fence(opening)) for opening in openings]
    pieces = [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    marked = pieces[0] + "".join(f"{mark}{number}x{piece}" for number, piece in enumerate(pieces[1:]))
    markdown = marked.encode(errors="replace").decode()  # cmarkgfm raises on a lone surrogate
    html = _HTML_COMMENT.sub("", cmarkgfm.markdown_to_html(markdown, options=cmarkgfm.Options.CMARK_OPT_UNSAFE))

    found = (
        re.search(f'<code class="language-{mark}([0-9]+)x', html)
        or re.search(f"(?<!<pre>)<code>{mark}([0-9]+)x", html)
        or re.search(f"{mark}([0-9]+)x", _CODE.sub("", html))
    )
    return openings[int(found[1])] if found else None


def _closing(text: str, opening: re.Match[str]) -> tuple[int, int] | None:
    """Find the closing fence. A fence of three backticks also counts if it directly follows the note's last word."""
    fence = _fence(opening)
    proper = re.compile(rf"[ \t>]{{0,{len(_margin(text, opening))}}} {{0,3}}({fence}{fence[0]}*+)\s*+")
    for number, line in enumerate(_LINE.finditer(text, opening.end())):
        if number and (found := proper.fullmatch(line[0])):
            return line.start(), line.start() + found.end(1)

        words, _, rest = line[0].rpartition(fence)
        is_unpaired = fence == "```" and line[0].count(fence) % 2 == 1
        if is_unpaired and (number == 0 or (words.strip() and not rest.strip())):
            return line.start() + len(words), line.start() + len(words) + len(fence)
    return None


def _margin(text: str, opening: re.Match[str]) -> str:
    """Return what starts each line of a block that lies in a list or a quote."""
    before = re.split("[\r\n]", text[: _fence_start(opening)])[-1]
    return re.sub(r"[^\s>]", " ", before) if re.fullmatch(r"[\s>*+0-9.)-]{1,100}", before) else ""


def _fence(opening: re.Match[str]) -> str:
    return opening["tagged"] or opening["untagged"]


def _fence_start(opening: re.Match[str]) -> int:
    return opening.start("tagged" if opening["tagged"] else "untagged")
