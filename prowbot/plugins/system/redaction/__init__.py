"""Removes the bot's copies of what people delete or edit out of their commands. The commands keep their effect."""

from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from prowbot.api import (
    READ_LAG,
    Context,
    Effects,
    Emit,
    Event,
    ItemTask,
    Plugin,
    SetTimer,
    StartTask,
    TaskContext,
    Text,
    TextChanged,
    WorkerPool,
    command_lines,
    facts,
)
from prowbot.model.clock import is_recent
from prowbot.plugins.system.redaction.copies import anchor_of, comment_at, quoted_lines, redact, removed_words

LATE_WEBHOOK = timedelta(minutes=2)

plugin = Plugin("redaction", __doc__, always_on=True, goes_last=True)


@dataclass(frozen=True, slots=True)
class Redact(ItemTask, tag="redaction.redact"):
    """Blank the stored copies of the commands that one comment or description no longer has."""

    pool = WorkerPool("redaction", size=2)
    runs_in_shadow = True

    anchor: str  # see `anchor_of`
    body: str  # the text as it reads now
    is_certain: bool = True  # False if `body` comes from the timeline, which can lag


@dataclass(frozen=True, slots=True)
class Redacted(Event, tag="redaction.redacted"):
    """Copies have been blanked. The rules must run again, because the blockers quote a hold's reason."""


@dataclass(frozen=True, slots=True)
class CheckCopies(Event, tag="redaction.check_copies"):
    """Compare all stored copies of an item's commands with the comments and the description on GitHub."""


def _removes_arguments(ctx: Context, change: TextChanged) -> bool:
    lines = (line for line in command_lines(change.previous_body) if ctx.scope.parser.read(line))
    return any(removed_words(line, change.text.body) for line in lines)


@plugin.listen(TextChanged, when=_removes_arguments)
async def text_changed(ctx: Context, change: TextChanged) -> Effects:
    ref, anchor = ctx.item.ref, anchor_of(change.text.url)
    if (await ctx.query(partial(quoted_lines, ref=ref, anchor=anchor))).get(anchor):
        yield StartTask(Redact(ref, anchor, change.text.body))
    else:  # the webhook that carries the command may not have arrived yet
        yield SetTimer(f"check copies {ref}", ctx.now + LATE_WEBHOOK, Emit(ref, CheckCopies()))


@plugin.listen(CheckCopies)
async def check_copies(ctx: Context, event: CheckCopies) -> Effects:
    await facts.history(ctx)
    yield find_missed_edits(ctx)


@plugin.rule()
async def find_missed_edits(ctx: Context) -> Effects:
    """Find edits and deletions whose webhook was lost, in the description and in the history if it has been read."""
    item = max(ctx.scope.fresh_pull or ctx.item, ctx.item, key=lambda each: each.updated_at)
    history = ctx.scope.history
    checked = ("description checked", item.ref)
    if history is None and ctx.cache.derived.get(checked) == hash(item.body):
        return

    quoted = await ctx.query(partial(quoted_lines, ref=item.ref, anchor=None if history else ""), indexed=not history)
    bodies = {
        anchor_of(text.url): text.body for text in (*(history.texts if history else ()), Text.from_description(item))
    }
    for anchor, lines in quoted.items():
        body = bodies.get(anchor, "")
        if (anchor in bodies or comment_at(anchor)) and any(removed_words(line, body) for line in lines):
            start = StartTask(Redact(item.ref, anchor, body, is_certain=False))
            may_lag = comment_at(anchor) and is_recent(item.updated_at, ctx.now)
            yield SetTimer(f"redact {item.ref} {anchor}", ctx.now + READ_LAG, start) if may_lag else start
    ctx.cache.derived[checked] = hash(item.body)


@plugin.worker
async def redact_copies(ctx: TaskContext, task: Redact) -> Effects:
    body = task.body
    if not task.is_certain and (comment := comment_at(task.anchor)):
        text = await ctx.reader(task.repo).items.comment(*comment)
        body = text.body if text else ""

    redaction = partial(redact, ref=task.ref, anchor=task.anchor, body=body, version=ctx.claimed.id, now=ctx.now)
    await ctx.services.database.write(redaction)
    yield Emit(task.ref, Redacted())


plugin.wake_on(Redacted)
