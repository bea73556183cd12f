"""Says who may change the `lifecycle/` labels, and who may close an item because it is marked idle."""

import re
from datetime import datetime

from sqlalchemy import PrimaryKeyConstraint
from sqlalchemy.orm import Mapped

from prowbot.api import Context, Effect, Record, Refuse, Save, SetLabel, SetOpen, facts, permission
from prowbot.engine.commands.parser import command_lines
from prowbot.plugins.shared.restricted_labels import if_restricted
from prowbot.plugins.shared.strangers import guarded, may_triage, undoes_a_maintainer
from prowbot.plugins.triage.lifecycle.options import Policy, policy_for
from prowbot.plugins.triage.lifecycle.stages import IDLE_LABELS, is_idle, is_kept_open

_MARKS = re.compile(r"/(?:lifecycle +|label +lifecycle/)(?:stale|rotten)", re.IGNORECASE)


class StaleMark(Record, kw_only=True):
    """Who last took the item from fresh to stale or rotten. Their comment is no record, as they can delete it."""

    __tablename__ = "stale_markings"
    __table_args__ = (PrimaryKeyConstraint("repo", "number"),)

    login: Mapped[str | None]  # as `Accounts.to_stored` gives it; None for a sweep
    at: Mapped[datetime]


async def label_effects(ctx: Context, change: SetLabel) -> list[Effect]:
    """Check a command's change of any label, and return its effects. Stale and rotten have rules of their own."""
    if change.name.lower() not in IDLE_LABELS:
        return [*await guarded(ctx, change)]
    if not change.present:  # anyone may rescue an item, and the sweep may have moved it on since its notice
        others = (label for label in IDLE_LABELS if label != change.name.lower() and ctx.item.has_label(label))
        removals = [change, *(SetLabel(label, False) for label in others)]
        return [await if_restricted(ctx, removal) or removal for removal in removals]

    if not await if_restricted(ctx, change) and not await _may_mark(ctx, ctx.actor):
        who = f"the author, members of `{ctx.item.ref.org}` and collaborators"
        return [Refuse(f"only {who} may mark this as idle, since that can get it closed. Ask one of them.")]
    effects: list[Effect] = [*await guarded(ctx, change)]
    if change in effects and not is_idle(ctx.item):
        effects.append(Save(StaleMark(login=ctx.accounts.to_stored(ctx.actor), at=ctx.origin.stamp.at)))
    return effects


async def _may_mark(ctx: Context, login: str) -> bool:
    return login == ctx.item.author or await may_triage(ctx, login)


@permission("anyone once it is marked stale by someone else, unless it is planned or urgent")
async def anyone_if_stale(ctx: Context) -> bool:
    if not is_idle(ctx.before) or await _marked_it(ctx):
        return False
    if await may_triage(ctx, ctx.actor):
        return True

    markers = [ctx.accounts.from_stored(each.login) for each in await ctx.records(StaleMark) if each.login]
    if any([not await _may_mark(ctx, login) for login in markers]):
        return False  # a mark from when anyone could set one
    if is_kept_open(await ctx.github.backlog.item(ctx.item.ref.number), policy_for(ctx.config, ctx.repo) or Policy()):
        return False
    return not await undoes_a_maintainer(ctx, SetOpen(False, ctx.item.is_pull), if_unknown=False)


async def _marked_it(ctx: Context) -> bool:
    if marks := await ctx.records(StaleMark):
        return ctx.accounts.from_stored(marks[0].login or "") == ctx.actor

    history = await facts.history(ctx)  # it was marked before our time
    theirs = (text.body for text in history.texts if text.author == ctx.actor)
    return any(_MARKS.match(line) for body in theirs for line in command_lines(body))
