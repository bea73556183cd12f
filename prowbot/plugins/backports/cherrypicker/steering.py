"""An admin's retry or cancel from the dashboard. In the pull request's lane it takes the way of the command."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from prowbot.api import Context, Effects, Event, Origin, Refuse
from prowbot.model.events import EventOrder
from prowbot.model.markdown import code
from prowbot.plugins.backports.cherrypicker import requests
from prowbot.plugins.backports.cherrypicker.picks import MADE, PENDING, STUCK, Pick, RequestSource, Stage


class AdminAction(StrEnum):
    RETRY = "retry"
    CANCEL = "cancel"

    def applies_to(self, pick: Pick) -> bool:
        if self is AdminAction.RETRY:
            return pick.stage in (*STUCK, Stage.CANCELLED) and pick.way is not RequestSource.BY_HAND
        return pick.stage in (*PENDING, *STUCK) or (pick.stage is Stage.OPENED and pick.way is RequestSource.BY_HAND)


@dataclass(frozen=True, slots=True, kw_only=True)
class PickActionRequested(Event, tag="cherrypicker.pick_action_requested"):
    order: AdminAction
    branch: str
    by: str
    login: str | None  # the operator has none, and so leaves the pick to whoever asked for it
    account_id: int | None = None
    at: datetime


async def on_admin_action(ctx: Context, event: PickActionRequested) -> Effects:
    if event.login and event.account_id:
        ctx.accounts.record({event.account_id: event.login})
    pick = await requests.find_pick(ctx, event.branch)
    already_done = (*PENDING, *MADE) if event.order is AdminAction.RETRY else (Stage.CANCELLED,)
    if not (pick and pick.requester) or pick.stage in already_done:
        return
    if not event.order.applies_to(pick):
        why = f"the pick onto {code(pick.branch)} is {pick.stage} by now"
        yield Refuse(f"the {event.order} from the dashboard did nothing, because {why}.", event.login)
        return

    # GitHub's times are whole seconds. The admin has seen this request, even if our clock is behind GitHub's.
    stamp = EventOrder(max(event.at.replace(microsecond=0), pick.decided_at))
    as_admin = Context(ctx.scope, Origin(actor=event.by, stamp=stamp))
    if event.order is AdminAction.RETRY:
        effects = await requests._request_pick(
            as_admin, [pick.branch, *pick.chain], event.login or pick.requester, RequestSource.COMMAND
        )
    else:
        effects = await requests._cancel_pick(as_admin, pick.branch)
    for effect in effects:
        yield Refuse(effect.text, event.login) if isinstance(effect, Refuse) else effect
