"""Keeps a stranger's command from undoing what a maintainer has done to an item's labels, people or state."""

from prowbot.api import Context, Effect, Layered, Options, Refuse, SetLabel, TextKind, facts, is_app
from prowbot.model.clock import wait_if_recent
from prowbot.model.effects import SetMembership, Write
from prowbot.plugins.shared.restricted_labels import if_restricted


class StrangerOptions(Options):
    may_triage: bool = False
    """As in Prow, let anyone mark items stale, close them, and undo a maintainer's labels and assignments."""


STRANGERS = Layered("strangers", StrangerOptions)


async def is_maintainer(ctx: Context, login: str) -> bool:
    """Whether someone is a member, a collaborator or an App, which only an admin can install."""
    return is_app(login) or await facts.is_member(ctx, login) or await facts.is_collaborator(ctx, login)


async def may_triage(ctx: Context, login: str) -> bool:
    return ctx.options(STRANGERS).may_triage or await is_maintainer(ctx, login)


async def guarded(ctx: Context, change: SetLabel) -> list[SetLabel | Refuse]:
    """Check whether the commenter may change a label, and return the change or its refusal.

    A stranger's change that is in place already is dropped. Otherwise they would count as having made it, and could
    then undo it.
    """
    if outcome := await if_restricted(ctx, change):
        return [outcome]

    changes = ctx.item.has_label(change.name) != change.present
    is_first = changes and change.present and change.target not in ctx.scope.plan.decided
    if is_first or await may_triage(ctx, ctx.actor):
        return [change]
    if not changes:
        return []
    if await undoes_a_maintainer(ctx, change, if_unknown=True):
        return [_refusal(ctx, change)]
    return [change]


async def guarded_removal(ctx: Context, effect: Effect) -> Effect:
    """Refuse a stranger's removal of an assignee or a reviewer whom a maintainer chose, other than themselves."""
    if not isinstance(effect, SetMembership) or effect.name == ctx.actor or await may_triage(ctx, ctx.actor):
        return effect
    return _refusal(ctx, effect) if await undoes_a_maintainer(ctx, effect, if_unknown=False) else effect


async def undoes_a_maintainer(ctx: Context, change: Write, if_unknown: bool) -> bool:
    """Whether a maintainer made the last change to the label, assignee or state that `change` is about.

    Returns `if_unknown` when no person made it, as with a label that a rule or the previous bot set.
    """
    history = await facts.history(ctx)
    deciders = set()
    if (last := history.last_changes.get(change.target)) and not ctx.is_ours(last.actor):
        deciders.add(last.actor)

    stamp = ctx.scope.plan.decided.get(change.target)
    if stamp == ctx.origin.stamp:
        return False  # an earlier line of this very text
    if stamp and stamp.kind is TextKind.DESCRIPTION:
        deciders.add(ctx.item.author)
    elif stamp and stamp.kind:
        authors = [text.author for text in history.texts if (text.kind, text.id) == (stamp.kind, stamp.id)]
        if not authors:
            return True  # the comment has been deleted, and its command stands
        deciders.update(authors)
    elif stamp and not (last and last.at >= stamp.at):
        wait_if_recent(stamp.at, ctx.now, "who made the last change")

    if not deciders:
        return if_unknown
    return any([await is_maintainer(ctx, login) for login in deciders - {ctx.actor}])


def _refusal(ctx: Context, change: Write) -> Refuse:
    return Refuse(
        f"only members of `{ctx.item.ref.org}` and collaborators may {change.describe()} here, "
        "as that would undo a maintainer's decision. Ask one of them."
    )
