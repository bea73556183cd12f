"""An admin's retry or cancel from the dashboard. In the pull request's lane it takes the way of the command."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from prowbot.api import Context, Effects, Event, Origin, Refuse
from prowbot.model.events import EventOrder
from prowbot.model.markdown import code
from prowbot.plugins.backports.cherrypicker import requests
from prowbot.plugins.backports.cherrypicker.picks import MADE, STUCK, WANTED, Pick, Stage, Way


class Order(StrEnum):
    RETRY = "retry"
    CANCEL = "cancel"

    def fits(self, pick: Pick) -> bool:
        if self is Order.RETRY:
            return pick.stage in (*STUCK, Stage.CANCELLED) and pick.way is not Way.BY_HAND
        return pick.stage in (*WANTED, *STUCK) or (pick.stage is Stage.OPENED and pick.way is Way.BY_HAND)


@dataclass(frozen=True, slots=True, kw_only=True)
class PickActionRequested(Event, tag="cherrypicker.pick_action_requested"):
    order: Order
    branch: str
    by: str
    login: str | None  # the operator has none, and so leaves the pick to whoever asked for it
    account_id: int | None = None
    at: datetime


async def steer(ctx: Context, news: PickActionRequested) -> Effects:
    if news.login and news.account_id:
        ctx.accounts.record({news.account_id: news.login})
    pick = await requests.pick_for(ctx, news.branch)
    as_ordered = (*WANTED, *MADE) if news.order is Order.RETRY else (Stage.CANCELLED,)
    if not (pick and pick.requester) or pick.stage in as_ordered:
        return
    if not news.order.fits(pick):
        why = f"the pick onto {code(pick.branch)} is {pick.stage} by now"
        yield Refuse(f"the {news.order} from the dashboard did nothing, because {why}.", news.login)
        return

    # GitHub's times are whole seconds. The admin has seen this request, even if our clock is behind GitHub's.
    stamp = EventOrder(max(news.at.replace(microsecond=0), pick.decided_at))
    theirs = Context(ctx.scope, Origin(actor=news.by, stamp=stamp))
    if news.order is Order.RETRY:
        effects = await requests.request(theirs, [pick.branch, *pick.chain], news.login or pick.requester, Way.COMMAND)
    else:
        effects = await requests.cancel(theirs, pick.branch)
    for effect in effects:
        yield Refuse(effect.text, news.login) if isinstance(effect, Refuse) else effect
