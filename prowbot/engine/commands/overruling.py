"""Keeps a command that runs again after a restore from undoing what people have done since."""

from collections.abc import Sequence

from prowbot.engine.events.missed_webhooks import fresh_item
from prowbot.engine.events.steps import CommandLine, Step
from prowbot.engine.plugin import facts
from prowbot.engine.plugin.context import Context
from prowbot.model.effects import Effect, SetAssignee, SetMember, SetMilestone, SetOpen, SetReviewer, SetTitle, Write

_IN_THE_TIMELINE = (SetMember, SetMilestone, SetOpen, SetTitle)


async def undone_by_hand(ctx: Context, step: Step, effects: Sequence[Effect]) -> list[Write]:
    """Find the writes of a command that a person has reversed since, in a change that we have not heard of.

    Only a command from before this process started can come from a backup, so no other costs a request.
    """
    stamp, started_at = step.origin.stamp, ctx.scope.services.started_at
    if not (isinstance(step.trigger, CommandLine) and started_at and stamp.at < started_at):
        return []
    undone: list[Write] = []
    for write in effects:
        if not isinstance(write, _IN_THE_TIMELINE) or ctx.scope.plan.is_overtaken(write.target, stamp):
            continue
        last = (await facts.history(ctx)).last_changes.get(write.target)
        if last and last.at > stamp.at and not ctx.is_ours(last.actor):
            fresh = await fresh_item(ctx)
            if write.applied_to(fresh) != fresh:
                undone.append(write)
    return undone


def what_still_holds(effects: Sequence[Effect], undone: Sequence[Write]) -> list[Effect]:
    """Leave out the reversed writes and, so that no rule makes them again, what the command would have recorded.

    Assignees and reviewers follow from no record: to unassign someone does not undo their `/lgtm cancel`.
    """
    keeps_records = all(isinstance(write, SetAssignee | SetReviewer) for write in undone)
    return [effect for effect in effects if effect not in undone and (keeps_records or isinstance(effect, Write))]
