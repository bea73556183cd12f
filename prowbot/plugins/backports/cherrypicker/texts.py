"""Writes a backport's title and description, and finds a backport's sources from those texts."""

import re
import shlex
from collections.abc import Sequence

from prowbot.api import Item
from prowbot.plugins.backports.cherrypicker.picks import work_branch
from prowbot.plugins.shared.note_block import MAX_PARENTS, block_of, note_in

CONFLICT_LABEL = "do-not-merge/cherry-pick-conflict"

MAX_TITLE = 256  # GitHub's limit
MAX_NOTE = 20_000

MARKER = re.compile(r"This is an automated cherry-pick of #([0-9]{1,9})\b")
_BY_SCRIPT = re.compile(r"Automated cherry[ -]pick of (#.*)", re.IGNORECASE)
_WORK_BRANCH = re.compile(r"\Acherry-pick-([0-9]{1,9})-to-")


def parents_of(item: Item) -> list[int]:
    """Return the numbers of the pull requests that this one backports.

    They come from the marker in the description, the name of the work branch, or a title in Kubernetes' form:
    "Automated cherry pick of #1: Fix #2: Test".
    """
    assert item.pull
    if found := MARKER.search(item.body) or _WORK_BRANCH.search(item.pull.head_ref):
        numbers = [int(found[1])]
    elif listed := _BY_SCRIPT.search(item.title):
        named = re.findall(r"#([0-9]{1,9}):", listed[1]) or re.findall(r"#([0-9]{1,9})\b", listed[1])
        numbers = [int(number) for number in named]
    else:
        return []
    return [number for number in dict.fromkeys(numbers) if 0 < number != item.ref.number][:MAX_PARENTS]


def title_for(source: Item, branch: str) -> str:
    assert source.pull
    title = f"[{branch}] {source.title.replace(f'[{source.pull.base_ref}] ', '', 1)}"
    return title if len(title) <= MAX_TITLE else f"{title[: MAX_TITLE - 1]}…"


def description_for(source: Item, *remarks: str) -> str:
    parts = [f"This is an automated cherry-pick of #{source.ref.number}", *filter(None, remarks)]
    if (note := note_in(source.body)) is not None:
        # Indent lines that start with a slash, because some bots run commands even inside code blocks.
        text = re.sub(r"(?:^|(?<=[\r\n]))/", " /", note[:MAX_NOTE])
        parts.append(block_of(text))
    return "\n\n".join(parts)


def commands_for(number: int, branch: str, arguments: Sequence[str]) -> str:
    """Return the shell commands that make the pick by hand in a fresh clone. Running them twice loses no work."""
    commands = (
        ["git", "fetch", "origin"],
        ["git", "switch", "--no-track", "-c", work_branch(number, branch), f"origin/{branch}"],
        ["git", "cherry-pick", "-x", *arguments],
    )
    return " &&\n".join(map(shlex.join, commands))
