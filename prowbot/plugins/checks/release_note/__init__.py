"""Labels a pull request by the release note in its description, and blocks its merge while it has none."""

from prowbot.api import (
    PULL_REQUESTS,
    Context,
    Effects,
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
    permission,
)
from prowbot.model.clock import wait_if_recent
from prowbot.plugins.checks.release_note.parents import parents_have_notes
from prowbot.plugins.checks.release_note.verdict import (
    ACTION_REQUIRED,
    DEPRECATION,
    LABELS,
    NEEDED,
    NO_NOTE,
    NOTE,
    has_real_note,
    label_for,
)
from prowbot.plugins.shared.note_block import note_in, with_note

TOPIC = "release-note"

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
    """The page that says how to write a note. The request for one links to it."""


OPTIONS = Shared("release_note", ReleaseNoteOptions)

plugin = Plugin("release-note", __doc__, options=[OPTIONS])
plugin.label(NOTE, color="c2e0c6", description="Has a note for the next release.")
plugin.label(NO_NOTE, color="c2e0c6", description="Needs no release note.")
plugin.label(ACTION_REQUIRED, color="c2e0c6", description="Its release note asks users to do something.")
plugin.label(
    NEEDED,
    color="e11d21",
    description="Its description lacks a release note.",
    blocks="It has no release note.",
    remedy="Put one in the description, or say so.",
    command="/release-note-none",
)


@permission("members")
async def members(ctx: Context) -> bool:
    return await facts.is_member(ctx, ctx.actor)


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
    note = note_in(await _own_comment(ctx))
    newest = max(await facts.fresh_pull(ctx), ctx.item, key=lambda item: item.updated_at)
    old = newest.body  # all of it is written back, so an older copy would undo an edit
    if note is None:
        yield Refuse(f"the note is unchanged. Write a plain comment with `/release-note-edit` and, below it, {_BLOCK}.")
    elif (new := with_note(old, note)) is None:
        yield Refuse(f"the description has no note to replace. Edit it, and add {_BLOCK}.")
    elif command_lines(new) != command_lines(old):
        yield Refuse("the note is unchanged, as that would alter the commands in the description. Edit it by hand.")
    else:
        yield SetDescription(new)


@plugin.command("/release-note [TEXT...]", aliases=("/release-note-action-required",), on=PULL_REQUESTS, allow=anyone)
async def retired(ctx: Context, text: str) -> Effects:
    """Explain that the label follows from the description."""
    yield Refuse(
        f"`/{ctx.command}` sets no label. Put the note in the description, in {_BLOCK}, "
        "with the words `action required` if users must act. If none is needed, comment `/release-note-none`."
    )


@plugin.rule(on=PULL_REQUESTS)
async def show(ctx: Context) -> Effects:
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
    elif not ctx.before.has_label(NEEDED):  # a label from before our time has been explained already
        yield SetComment(TOPIC, _REQUEST.format(guidelines=ctx.options(OPTIONS).guidelines_url))


async def _own_comment(ctx: Context) -> str:
    if ctx.origin.text_kind is not TextKind.COMMENT:
        return ""
    comments = await ctx.github.items.comments(ctx.item.ref.number)
    comment = next((comment for comment in comments if comment.id == ctx.origin.text_id), None)
    if not comment or comment.updated_at < ctx.origin.stamp.at:
        wait_if_recent(ctx.origin.stamp.at, ctx.now, "the comment")
    return comment.body if comment else ""
