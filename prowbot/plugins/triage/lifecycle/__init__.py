"""Closes and reopens issues and pull requests, and marks those that have gone idle."""

from dataclasses import replace

from prowbot.api import (
    ISSUES,
    Context,
    Effects,
    IssueRemoved,
    LabeledByHand,
    PlainComment,
    Plugin,
    Pushed,
    Refuse,
    Reopened,
    Save,
    SetLabel,
    SetOpen,
    State,
    anyone,
    author,
    collaborators,
)
from prowbot.engine.commands.parser import unquoted
from prowbot.model.markdown import code, code_listing
from prowbot.plugins.shared.strangers import STRANGERS
from prowbot.plugins.triage.lifecycle import advancing, sweep
from prowbot.plugins.triage.lifecycle.marking import StaleMark, anyone_if_stale, label_effects
from prowbot.plugins.triage.lifecycle.options import TRIAGE, policy_for, shortest_period
from prowbot.plugins.triage.lifecycle.outlook import TriageRow
from prowbot.plugins.triage.lifecycle.stages import FROZEN, IDLE_LABELS, LABELS, Stage, is_idle, set_only

plugin = Plugin("lifecycle", __doc__, options=[TRIAGE, STRANGERS])
plugin.add_workers(sweep.find_backlogs, sweep.sweep_backlog)
plugin.repeat(sweep.FindBacklogs(), shortest_period)
plugin.listen(advancing.Overdue)(advancing.advance)

may_close = author | collaborators | anyone_if_stale


@plugin.command("/close", allow=may_close, restricts=True)
async def close(ctx: Context) -> Effects:
    """Close it."""
    yield SetOpen(False, ctx.item.is_pull)


@plugin.command("/close not-planned", on=ISSUES, allow=may_close)
async def close_as_not_planned(ctx: Context) -> Effects:
    """Close it as not planned."""
    yield SetOpen(False, is_pull=False, not_planned=True)
    if ctx.before.state is not State.OPEN:
        yield Refuse("this is closed already, and keeps its reason. Comment `/reopen`, then this in a new comment.")


@plugin.command("/reopen", allow=author | collaborators)
async def reopen(ctx: Context) -> Effects:
    """Open it again."""
    if ctx.item.state is State.MERGED:
        yield Refuse("a merged pull request cannot be reopened. Open a new one.")
    else:
        yield SetOpen(True, ctx.item.is_pull)


@plugin.command("/lifecycle STATE", allow=anyone)
async def mark(ctx: Context, state: str) -> Effects:
    """Mark it as `active`, `frozen` (issues only), `stale` or `rotten`. Strangers mark only their own as idle."""
    label = _label_for(state)
    if label is None:
        yield _no_such(ctx, state)
    elif label == FROZEN and ctx.item.is_pull:
        yield Refuse("a pull request cannot be frozen. To keep the idea alive, open an issue and freeze that.")
    else:
        new, *replaced = set_only(label, ctx.item)
        effects = await label_effects(ctx, new)
        for old in replaced:
            effects += [old] if old.name in IDLE_LABELS else await label_effects(ctx, old)
        for effect in [each for each in effects if isinstance(each, Refuse)][:1] or effects:
            yield effect


@plugin.command("/remove-lifecycle STATE", allow=anyone)
async def unmark(ctx: Context, state: str) -> Effects:
    """Take that mark off. `stale` and `rotten` each take off both."""
    label = _label_for(state)
    for effect in await label_effects(ctx, SetLabel(label, False)) if label else [_no_such(ctx, state)]:
        yield effect


def _label_for(state: str) -> str | None:
    return LABELS.get(unquoted(state).lower().removeprefix("lifecycle/"))


def _no_such(ctx: Context, state: str) -> Refuse:
    choices = code_listing((f"/{ctx.command} {name}" for name in LABELS), "or")
    return Refuse(f"there is no state {code(state)}, so nothing was done. Comment {choices}.")


def _makes_idle(ctx: Context, event: LabeledByHand) -> bool:
    return event.added and [label for label in IDLE_LABELS if ctx.item.has_label(label)] == [event.label.lower()]


@plugin.listen(LabeledByHand, when=_makes_idle)
async def record_who_marked(ctx: Context, event: LabeledByHand) -> Effects:
    yield Save(StaleMark(login=ctx.accounts.to_stored(ctx.actor), at=ctx.origin.stamp.at))


@plugin.listen(IssueRemoved)
async def leave_triage(ctx: Context, event: IssueRemoved) -> Effects:
    for triage_row in await ctx.records(TriageRow):
        yield Save(replace(triage_row, stage=Stage.CLOSED, next_stage=None, due=None))


def _revives(ctx: Context, event: object) -> bool:
    policy = policy_for(ctx.config, ctx.repo)
    if not (policy and ctx.item.state is State.OPEN and is_idle(ctx.item)):
        return False
    return not isinstance(event, PlainComment) or policy.is_person(ctx.actor, ctx.bot)


@plugin.listen(PlainComment, Pushed, Reopened, when=_revives)
async def revive(ctx: Context, event: PlainComment | Pushed | Reopened) -> Effects:
    if any(each.login and each.at > ctx.origin.stamp.at for each in await ctx.records(StaleMark)):
        return  # the webhook is late, and whoever marked the item has seen this
    for label in IDLE_LABELS:
        yield SetLabel(label, False, because="there is new activity")
