"""Keeps a stranger's command from undoing what a maintainer has done to an item's labels, people or state."""

from prowbot.api import Context, Effect, Layered, Options, Refuse, SetAssignee, SetLabel, SetReviewer, Write, facts
from prowbot.plugins.shared.restricted_labels import if_restricted


class StrangerOptions(Options):
    may_triage: bool = False
    """As in Prow, let anyone mark items stale, close them, and undo a maintainer's labels and assignments."""


STRANGERS = Layered("strangers", StrangerOptions)


async def may_triage(ctx: Context, login: str) -> bool:
    """Say whether someone may undo others' triage: a maintainer, or anyone where the config allows that."""
    return ctx.options(STRANGERS).may_triage or await facts.is_maintainer(ctx, login)


async def guarded(ctx: Context, change: SetLabel) -> list[SetLabel | Refuse]:
    """Check whether the commenter may change a label, and return the change or its refusal.

    A stranger's change that is in place already is dropped. Otherwise they would count as having made it, and could
    then undo it.
    """
    if outcome := await if_restricted(ctx, change):
        return [outcome]

    changes = ctx.item.has_label(change.name) != change.present
    is_first = changes and change.present and not ctx.was_decided(change)
    if is_first or await may_triage(ctx, ctx.actor):
        return [change]
    if not changes:
        return []
    if await facts.undoes_a_maintainer(ctx, change, if_unknown=True):
        return [_refusal(ctx, change)]
    return [change]


async def guarded_together(ctx: Context, changes: list[SetLabel]) -> list[SetLabel | Refuse]:
    """Like `guarded`, for changes that must all be made or none."""
    effects = [effect for change in changes for effect in await guarded(ctx, change)]
    refusal = next((effect for effect in effects if isinstance(effect, Refuse)), None)
    return [refusal] if refusal else effects


async def guarded_removal(ctx: Context, effect: Effect) -> Effect:
    """Refuse a stranger's removal of an assignee or a reviewer whom a maintainer chose, other than themselves."""
    if not isinstance(effect, SetAssignee | SetReviewer):
        return effect
    if effect.name == ctx.actor or await may_triage(ctx, ctx.actor):
        return effect
    return _refusal(ctx, effect) if await facts.undoes_a_maintainer(ctx, effect, if_unknown=False) else effect


def _refusal(ctx: Context, change: Write) -> Refuse:
    return Refuse(
        f"only members of `{ctx.item.ref.org}` and collaborators may {change.describe()} here, "
        "as that would undo a maintainer's decision. Ask one of them."
    )
