"""Finds the block of a description that holds its release note."""

import re

_BLOCK = re.compile(
    r"(?:```release-note\b|Release note\*\*:\s*+(?:<!--[^<>]*+>\s*+)?```(?=\s))(.*?)```",
    re.DOTALL,
)


def note_in(text: str) -> str | None:
    """What the first block holds, which is never a fence. None if there is no block."""
    block = _BLOCK.search(text)
    return block[1].strip() if block else None


def with_note(text: str, note: str) -> str | None:
    """The text with `note` in its first block. None if there is no block."""
    block = _BLOCK.search(text)
    return f"{text[: block.start(1)]}\n{note}\n{text[block.end(1) :]}" if block else None
