"""Labels a pull request by the release note in its description, and blocks its merge while it has none."""

import hashlib
import re
from functools import partial

from prowbot.api import (
    PULL_REQUESTS,
    Context,
    Effects,
    Item,
    Options,
    Plugin,
    Refuse,
    SetComment,
    SetDescription,
    SetLabel,
    Shared,
    State,
    TextKind,
    anyone,
    author,
    command_lines,
    facts,
    members,
)
from prowbot.plugins.shared.note_block import MAX_PARENTS, note_in, with_note

TOPIC = "release-note"
DEPRECATION = "kind/deprecation"

_NONE = re.compile(r"\W*+(?:none|no)\W*+", re.IGNORECASE)
_PARENT = re.compile(r"Cherry pick of #([0-9]{1,9}) on release-[0-9]++\.[0-9]++\.")
_BLOCK = "a code block tagged `release-note`"
_REQUEST = """\
This pull request cannot merge until it has a [release note]({guidelines}). Add one to its description:

````
```release-note
What changes for users.
```
````

If nothing changes for them, write `NONE` there or comment `/release-note-none`. \
With the label `kind/deprecation`, only a real note will do."""


class ReleaseNoteOptions(Options):
    guidelines_url: str = "https://git.k8s.io/community/contributors/guide/release-notes.md"
    """The page that says how to write a note. The bot links to it when a note is missing."""


OPTIONS = Shared("release_note", ReleaseNoteOptions)

plugin = Plugin("release-note", __doc__, options=[OPTIONS])
NOTE = plugin.label("release-note", color="c2e0c6", description="Has a note for the next release.")
NO_NOTE = plugin.label("release-note-none", color="c2e0c6", description="Needs no release note.")
ACTION_REQUIRED = plugin.label(
    "release-note-action-required", color="c2e0c6", description="Its release note asks users to do something."
)
NEEDED = plugin.label(
    "do-not-merge/release-note-label-needed",
    color="e11d21",
    description="Its description lacks a release note.",
    blocks="It has no release note.",
    remedy="Put one in the description, or say so.",
    command="/release-note-none",
)
LABELS = (NOTE, NO_NOTE, ACTION_REQUIRED, NEEDED)


@plugin.command("/release-note-none", on=PULL_REQUESTS, allow=author | members)
async def none(ctx: Context) -> Effects:
    """Say that this change needs no release note."""
    if has_real_note(ctx.item):
        yield Refuse("the description has a release note, so it stays. To drop it, write `NONE` in its block.")
    elif ctx.item.has_label(DEPRECATION):
        yield Refuse(f"a change with `{DEPRECATION}` needs a release note. Put one in the description, in {_BLOCK}.")
    else:
        yield SetLabel(NO_NOTE)


@plugin.command("/release-note-edit", on=PULL_REQUESTS, allow=members, needs=[facts.fresh_pull])
async def edit(ctx: Context) -> Effects:
    """Replace the note in the description with the `release-note` block of this comment."""
    comment = await facts.source_text(ctx) if ctx.origin.text_kind is TextKind.COMMENT else None
    note = note_in(comment.body) if comment else None
    newest = max(await facts.fresh_pull(ctx), ctx.item, key=lambda item: item.updated_at)
    old = newest.body  # the whole description is written back, so an older copy would undo an edit
    if note is None:
        yield Refuse(f"the note is unchanged. Write a plain comment with `/release-note-edit` and, below it, {_BLOCK}.")
    elif (new := with_note(old, note)) is None:
        yield Refuse(f"the description has no note to replace. Edit it, and add {_BLOCK}.")
    elif command_lines(new) != command_lines(old):
        yield Refuse("the note is unchanged, as that would alter the commands in the description. Edit it by hand.")
    else:
        yield SetDescription(new)


@plugin.command("/release-note [TEXT...]", aliases=("/release-note-action-required",), on=PULL_REQUESTS, allow=anyone)
async def explain(ctx: Context, text: str) -> Effects:
    """Set no label, and reply that the note belongs in the description."""
    yield Refuse(
        f"`/{ctx.command}` sets no label. Put the note in the description, in {_BLOCK}, "
        "with the words `action required` if users must act. If none is needed, comment `/release-note-none`."
    )


@plugin.rule(on=PULL_REQUESTS)
async def update_label(ctx: Context) -> Effects:
    label = label_for(ctx.item)
    if label == NEEDED and ctx.item.state is not State.OPEN:
        return
    if label == NEEDED and await parents_have_notes(ctx):
        yield SetLabel(NEEDED, False, because="the picked pull requests have release notes")
        yield SetComment(TOPIC, None)
        return

    for each in LABELS:
        yield SetLabel(each, each == label)
    if label != NEEDED:
        yield SetComment(TOPIC, None)
    elif not ctx.before.has_label(NEEDED):  # if the label was already there, so is its explanation
        yield SetComment(TOPIC, _REQUEST.format(guidelines=ctx.options(OPTIONS).guidelines_url))


def label_for(item: Item) -> str:
    note = note_in(item.body) or ""
    if has_real_note(item):
        return ACTION_REQUIRED if "action required" in note.lower() else NOTE
    says_none = bool(note) or item.has_label(NO_NOTE)
    return NO_NOTE if says_none and not item.has_label(DEPRECATION) else NEEDED


def has_real_note(item: Item) -> bool:
    note = note_in(item.body) or ""
    return bool(note) and not _NONE.fullmatch(note)


async def parents_have_notes(ctx: Context) -> bool:
    """Say whether this is a backport of pull requests that all have notes, and so needs none of its own.

    The answer is cached until a push, a change of base or an edit of the description.
    """
    parents = sorted({int(number) for number in _PARENT.findall(ctx.item.body)})
    if not 0 < len(parents) <= MAX_PARENTS:
        return False
    digest = hashlib.sha256(ctx.item.body.encode(errors="replace")).hexdigest()
    key = f"parents' notes {ctx.item.ref} {ctx.revision} {digest}"
    return await ctx.cache.fixed(key, bool, partial(_all_have_notes, ctx, parents))


async def _all_have_notes(ctx: Context, parents: list[int]) -> bool:
    if ctx.pull.base_ref == await facts.default_branch(ctx):
        return False
    for number in parents:
        parent = await facts.other_item(ctx, number) if number != ctx.item.ref.number else None
        if not (parent and (parent.has_label(NOTE) or parent.has_label(ACTION_REQUIRED))):
            return False
    return True
