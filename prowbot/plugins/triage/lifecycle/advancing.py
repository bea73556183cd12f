"""Moves one item to its next stage, in the item's own lane and on a fresh read."""

from dataclasses import dataclass, replace
from datetime import timedelta

from prowbot.api import Context, Effects, Save, SetLabel, SetOpen, State
from prowbot.engine.commands import replies
from prowbot.formats.durations import show_duration
from prowbot.model.events import RefreshEvent
from prowbot.model.items import ItemSummary
from prowbot.model.markdown import count
from prowbot.plugins.triage.lifecycle.marking import StaleMark
from prowbot.plugins.triage.lifecycle.options import Policy, policy_for
from prowbot.plugins.triage.lifecycle.outlook import TriageRow
from prowbot.plugins.triage.lifecycle.stages import (
    IDLE_LABELS,
    LABELS,
    Move,
    Stage,
    latest_move,
    may_close,
    next_move,
    set_only,
)


@dataclass(frozen=True, slots=True)
class Overdue(RefreshEvent, tag="lifecycle.overdue"):
    """A sweep has found the item due for its next stage."""


async def advance(ctx: Context, event: Overdue) -> Effects:
    if not (policy := policy_for(ctx.config, ctx.repo)):
        return
    item = await ctx.github.backlog.item(ctx.item.ref.number)
    if latest_move(item, policy) != latest_move(_as_it_will_be(item, ctx), policy):
        return  # a command's write, or our last move, is still on its way
    move = next_move(item, await ctx.github.backlog.timeline(item), policy, ctx.bot)
    if not move or move.due > ctx.now:
        return

    yield Save(TriageRow.of(_moved(item, move, ctx), policy))
    if move.to is Stage.FRESH:
        for label in IDLE_LABELS:
            yield SetLabel(label, False, because="there has been activity since it was marked")
        return

    because = f"idle since {move.since:%Y-%m-%d}"
    if move.to is Stage.CLOSED:
        yield SetOpen(False, item.is_pull, not_planned=not item.is_pull, because=because)
    else:
        for change in set_only(LABELS[move.to], ctx.item):
            yield replace(change, because=because)
    if move.to is Stage.STALE:
        yield Save(StaleMark(login=None, at=ctx.now))
    yield replies.once(f"{move.to} {move.since}", _comment_for(move, item, policy))


def _moved(item: ItemSummary, move: Move, ctx: Context) -> ItemSummary:
    labels = item.labels.difference(IDLE_LABELS).union([LABELS[move.to]] if move.to in LABELS else [])
    return replace(item, is_open=move.to is not Stage.CLOSED, labels=labels, updated_at=ctx.now)


def _as_it_will_be(item: ItemSummary, ctx: Context) -> ItemSummary:
    return replace(
        item,
        is_open=ctx.item.state is State.OPEN,
        labels=frozenset(label.lower() for label in ctx.item.labels),
        has_milestone=ctx.item.milestone is not None,
        has_assignee=bool(ctx.item.assignees),
    )


def _comment_for(move: Move, item: ItemSummary, policy: Policy) -> str:
    noun, waited = "pull request" if item.is_pull else "issue", describe_duration(move.wait)
    if move.to is Stage.CLOSED:
        closed = "closed" if item.is_pull else "closed as not planned"
        undo = "The author or a collaborator can undo that with `/reopen`."
        return f"This {noun} is {closed}, after {waited} as rotten with no activity. {undo}"

    if move.to is Stage.STALE:
        outcome = f"This {noun} is marked stale, after {waited} with no activity."
        left = policy.rotten_after + policy.close_after
    else:
        outcome = f"This {noun} is marked rotten, after {waited} as stale with no activity."
        left = policy.close_after
    warning = f" If it stays idle, it will be closed in {describe_duration(left)}." if may_close(item, policy) else ""
    activity = "push, write a comment," if item.is_pull else "write a comment,"
    return f"{outcome}{warning} To undo that, {activity} or use `/remove-lifecycle {move.to}`."


def describe_duration(duration: timedelta) -> str:
    return show_duration(duration) if duration % timedelta(days=1) else count(duration.days, "day")
