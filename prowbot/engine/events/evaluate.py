"""Decides what an event in an item's lane amounts to. A remark, or the echo of our own write, seldom to anything."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial

from sqlalchemy import Connection

from prowbot.engine.commands import extraction
from prowbot.engine.commands.extraction import Asked
from prowbot.engine.commands.remarks import is_remark
from prowbot.engine.events import removals
from prowbot.engine.events.evaluation import Deliberation
from prowbot.engine.events.queued import Reconcile
from prowbot.engine.events.record import conclude
from prowbot.engine.events.steps import CommandLine, Step
from prowbot.engine.outbox import outbox
from prowbot.engine.outbox.outbox import Sent
from prowbot.engine.plugin.registry import Lineup
from prowbot.engine.repos import base_rewrites
from prowbot.engine.repos.base_rewrites import BaseRewritten
from prowbot.engine.services import Services
from prowbot.engine.shadow import shadowing
from prowbot.engine.shadow.options import is_shadowed, our_logins
from prowbot.engine.state.item_state import Belief, load_belief
from prowbot.engine.state.snapshot import Snapshot, changes
from prowbot.model.errors import Gone, Unavailable
from prowbot.model.events import (
    Event,
    LabelAdded,
    LabeledByHand,
    Opened,
    Origin,
    PlainComment,
    RefreshEvent,
    ReviewDismissed,
    Reviewed,
    Stamp,
    TextChanged,
)
from prowbot.model.items import Item, ItemRef, ReviewState, TextKind
from prowbot.model.notices import Action, ItemNotice
from prowbot.queue import ClaimedTask, Outcome, Timer

BACKGROUND_RETRY = timedelta(minutes=1)

_ARRIVALS = (Action.OPENED, Action.TRANSFERRED_HERE)
_ABOUT_TEXT = (Action.TEXT_POSTED, Action.TEXT_EDITED, Action.TEXT_DELETED)
_ABOUT_A_CHANGE = (Action.PUSHED, Action.EDITED, Action.CLOSED, Action.REOPENED, Action.DRAFT_CHANGED)


@dataclass(frozen=True, slots=True)
class Known:
    belief: Belief | None
    sent: Mapping[str, Sent]


@dataclass(frozen=True, slots=True)
class Weighed:
    deliberation: Deliberation
    sent: Mapping[str, Sent]
    record: Callable[[Connection], None]  # what the notice changes besides


def load_known(connection: Connection, ref: ItemRef) -> Known:
    sent = outbox.ask_sent(connection, ref)
    return Known(load_belief(connection, ref), sent())


async def on_notice(
    services: Services, lineup: Lineup, task: ClaimedTask, delivery: str | None, notice: ItemNotice, known: Known
) -> Outcome:
    if notice.action is Action.REMOVED:
        belief = known.belief or await _first_belief(services, lineup, notice, is_made_up=False)
        return await removals.retire(services, lineup, task, belief, notice.actor)
    if removals.is_from_before_removal(notice, known.belief):
        return Outcome()
    weighed = await weigh(services, lineup, notice, known, task.created_at, task.background, is_made_up=not delivery)
    if not weighed:
        return Outcome()
    return conclude(weighed.deliberation, known.belief, task, services.clock.now(), delivery, weighed.record)


async def weigh(
    services: Services,
    lineup: Lineup,
    notice: ItemNotice,
    known: Known,
    received_at: datetime | None,
    background: bool,
    is_made_up: bool,
) -> Weighed | None:
    """Stores nothing. None for a remark that is no reason to adopt its item."""
    ref = notice.item.ref
    bot = await services.github.current_login(notice.accounts)
    notice = _with_login_of_bot(notice, bot, services.github.account_id)
    own, shadowed = notice.actor in our_logins(services.config, bot), is_shadowed(services.config, ref.repo)
    asked = Asked() if own else await _asked(services, lineup, notice, known.belief)
    is_repeat = asked.is_repeat or _is_opened_again(notice, known.belief)
    told = [] if is_repeat or (shadowed and own and notice.label) else _events_told_by(notice, own)
    remarks = [] if own else [*_remarks_in(notice), *_text_changes_in(notice)]
    if not known.belief and notice.action in _ABOUT_TEXT and not (asked.lines or asked.refusals or told):
        glimpse = Belief(snapshot=Snapshot.before(notice, notice.item.updated_at), joined_late=True)
        if not Deliberation(services, lineup, glimpse, {}, bot, False).steps_for(remarks, _origin(notice, None)):
            return None

    belief = known.belief or await _first_belief(services, lineup, notice, is_made_up)
    belief, last_sent = shadowing.in_mode(belief, known.sent, shadowed)
    before = belief.snapshot
    belief = shadowing.fed(_present(belief), notice, notice.actor == bot, own)
    after = belief.snapshot
    overtaken = [] if notice.actor == bot else outbox.overtaken_by(notice, last_sent)
    sent = dict(last_sent) | {target: replace(last_sent[target], applied_at=None, digest=None) for target in overtaken}
    deliberation = Deliberation(services, lineup, belief, sent, bot, background)

    origin = _origin(notice, before.item.pull.head_sha if before.item.pull else None)
    if not own and (change := outbox.done_by_hand(notice)):
        if outbox.may_undo(last_sent.get(change.target), change, notice.item):
            deliberation.plan.add(change, origin, commanded=True)
        else:
            deliberation.plan.decide(change.target, origin.stamp)
    for refusal in asked.refusals:
        deliberation.asked_at = received_at
        deliberation.refuse(origin, refusal, with_help=refusal == asked.last_slip)
    mover = Origin(
        actor=notice.actor if notice.action in _ABOUT_A_CHANGE else None,
        actor_id=notice.actor_id if notice.action in _ABOUT_A_CHANGE else None,
        stamp=Stamp(notice.item.updated_at),
        head=notice.previous_head,
    )
    steps = [
        *deliberation.steps_for([*shadowing.left_behind(known.belief, shadowed), *changes(before, after)], mover),
        *deliberation.steps_for([*told, *remarks], origin),
        *(Step(plugin, origin, CommandLine(line, received_at)) for plugin, line in asked.lines),
    ]

    was = outbox.as_it_will_be(before, last_sent)
    tampered = bool(overtaken) and notice.action is Action.TEXT_EDITED
    compared = shadowed and notice.label  # the rules then say why we have it or not
    if steps or tampered or compared or notice.action in _ARRIVALS or _differ(was, deliberation.plan.item):
        if after.contradicts(notice):
            await deliberation.look(origin)
        await deliberation.run(deliberation.adoptions(was, before.revision, origin) + steps, origin)

    def record(connection: Connection) -> None:
        shadowing.record_mode(connection, known.belief, belief)
        outbox.overtake(connection, ref, overtaken)
        if notice.text:
            extraction.save_taken(connection, ref, notice.text, asked.identities)

    return Weighed(deliberation, sent, record)


async def look_again(services: Services, lineup: Lineup, task: ClaimedTask, work: Reconcile) -> Outcome:
    known = await services.database.read(partial(load_known, ref=work.ref), brief=True)
    shadowed, revisits = is_shadowed(services.config, work.ref.repo), isinstance(work.event, RefreshEvent)
    if known.belief and known.belief.removed_at and not revisits:
        return Outcome()

    async def deliberate(belief: Belief, missed: list[Event], look_first: bool) -> Deliberation:
        origin = Origin(actor=None, stamp=Stamp(belief.snapshot.item.updated_at))
        bot = await services.github.login()
        deliberation = Deliberation(services, lineup, belief, sent, bot, task.background)
        if look_first:
            await deliberation.look(origin)
        steps = [*work.steps, *deliberation.steps_for([*missed, work.event] if work.event else [], origin)]
        steps = deliberation.steps_for(shadowing.left_behind(known.belief, shadowed), origin) + steps
        if steps or not work.event:
            adoptions = deliberation.adoptions(deliberation.plan.item, belief.snapshot.revision, origin)
            await deliberation.run(adoptions + steps, origin)
        return deliberation

    try:
        if revisits:
            belief = await _belief_afresh(services, work.ref, known.belief, task.background)
        else:
            belief = known.belief or await _belief_by_looking(services, work.ref)
        if not belief:
            return await removals.retire(services, lineup, task, known.belief, actor=None)
        belief, sent = shadowing.in_mode(belief, known.sent, shadowed)
        belief, missed = await _with_missed_events(services, work, known.belief, belief)
        deliberation = await deliberate(belief, missed, look_first=False)
        if task.background and not revisits and deliberation.plan.item.is_pull and deliberation.plan.is_visible():
            # Nobody asked for this, and the push that woke us may be this very pull request's merge.
            deliberation = await deliberate(belief, missed, look_first=True)
    except Unavailable as outage:
        if not task.background:
            raise
        due = outage.until or services.clock.now() + BACKGROUND_RETRY  # out of the lane, where commands would wait
        name = f"news {task.id}" if work.event else f"look again {work.ref}"
        return Outcome(timers=[Timer(name, due, work.queued(background=True))])
    first = partial(shadowing.record_mode, was=known.belief, now=belief)
    return conclude(deliberation, known.belief, task, services.clock.now(), first=first)


async def _with_missed_events(
    services: Services, work: Reconcile, stored: Belief | None, belief: Belief
) -> tuple[Belief, list[Event]]:
    """Return the belief after the news, and the changes of which no webhook of the item has told."""
    if not isinstance(work.event, BaseRewritten):
        return belief, changes(stored.snapshot, belief.snapshot) if stored else []
    reader = services.github.reader(work.ref.repo)
    snapshot, events = await base_rewrites.apply_rewrite(reader, belief.snapshot, work.event, services.clock.now())
    return replace(belief, snapshot=snapshot), events


def _with_login_of_bot(notice: ItemNotice, bot: str, bot_id: int | None) -> ItemNotice:
    """The echo of our own write may be from before the bot was renamed."""
    return replace(notice, actor=bot) if bot_id and notice.actor_id == bot_id and notice.actor != bot else notice


async def _asked(services: Services, lineup: Lineup, notice: ItemNotice, belief: Belief | None) -> Asked:
    lines, deed = extraction.new_lines(notice), extraction.deed_of(notice)
    keeps_version = _needs_version(notice, belief)
    if not ((lines or deed or keeps_version) and notice.text):
        return Asked()
    taken = await services.database.read(
        partial(extraction.load_taken, ref=notice.item.ref, text=notice.text), brief=True
    )
    listed = services.config.listed_for(notice.item.ref.repo)
    asked = extraction.read_commands(notice, lines, taken, lineup, listed) if lines else Asked()
    if keeps_version:
        asked.identities.append(extraction.version_of(notice.text))
    if deed in taken:
        asked.is_repeat = True
    elif deed:
        asked.identities.append(deed)
    asked.identities = [identity for identity in dict.fromkeys(asked.identities) if identity not in taken]
    return asked


def _needs_version(notice: ItemNotice, belief: Belief | None) -> bool:
    """Whether catching up would misread this text, unless we record that we have seen it as it reads now.

    GitHub gives an edited review no new time, so an edit to it would pass for its author's first words. In an edited
    comment from before the adoption, the old commands would pass for ones that the edit added.
    """
    if notice.text is None or notice.text.kind is TextKind.DESCRIPTION:
        return False
    if notice.previous_body is None:
        return notice.text.kind is TextKind.REVIEW and notice.action is Action.TEXT_POSTED
    return not (belief and belief.heard_since) or notice.text.created_at < belief.heard_since


async def _first_belief(services: Services, lineup: Lineup, notice: ItemNotice, is_made_up: bool) -> Belief:
    """A notice that is made up shows the item as it is today, so its head may be as new as its last change."""
    snapshot = Snapshot.before(notice, notice.item.updated_at if is_made_up else _origin(notice, None).stamp.at)
    if notice.action is Action.OPENED:
        since = notice.item.created_at
        return Belief(snapshot=snapshot, joined_late=False, adopted_by=frozenset(lineup.plugins), heard_since=since)
    if notice.item.is_pull and not notice.item.pull:
        ref = notice.item.ref
        snapshot = snapshot.refreshed(await services.github.reader(ref.repo).items.pull(ref.number))
    return Belief(snapshot=snapshot, joined_late=True)


async def _belief_by_looking(services: Services, ref: ItemRef) -> Belief | None:
    """For news about a pull request that no webhook has told us of. None if there is no such pull request."""
    try:
        item = await services.github.reader(ref.repo).items.pull(ref.number)
    except Gone:
        return None
    snapshot = Snapshot(item=item, pull_as_of=item.updated_at, moved_at=item.updated_at, missed_opening=True)
    return Belief(snapshot=snapshot, joined_late=True)


async def _belief_afresh(services: Services, ref: ItemRef, belief: Belief | None, background: bool) -> Belief | None:
    """Takes in the item as it is now, just as if a webhook had brought it. None if it is gone."""
    items = services.github.reader(ref.repo, background).items
    try:
        item = await items.get(ref.number)
        item = await items.pull(ref.number) if item.is_pull else item
    except Gone:
        return None
    notice = ItemNotice(action=Action.TEXT_POSTED, actor="", item=item)
    if belief:
        return shadowing.fed(_present(belief), notice, by_us=False, by_a_bot_of_ours=False)
    return Belief(snapshot=Snapshot.before(notice, item.updated_at), joined_late=True)


def _present(belief: Belief) -> Belief:
    """Take back the removal of an issue that GitHub has shown again."""
    return replace(belief, removed_at=None) if belief.removed_at else belief


def _is_opened_again(notice: ItemNotice, belief: Belief | None) -> bool:
    """The resync may have made this webhook up before it came."""
    if notice.action is not Action.OPENED or belief is None:
        return False
    missed = belief.snapshot.missed_opening
    return not (belief.joined_late if missed is None else missed)


def _remarks_in(notice: ItemNotice) -> list[Event]:
    return [PlainComment()] if notice.action is Action.TEXT_POSTED and notice.text and is_remark(notice.text) else []


def _text_changes_in(notice: ItemNotice) -> list[Event]:
    if notice.text and notice.action is Action.TEXT_DELETED:
        return [TextChanged(replace(notice.text, body=""), notice.text.body)]
    return [TextChanged(notice.text, notice.previous_body)] if notice.text and notice.previous_body else []


def _origin(notice: ItemNotice, head: str | None) -> Origin:
    text = notice.text
    if text and notice.action in (Action.OPENED, Action.TEXT_POSTED):
        return Origin.of(text, head)
    if text and notice.previous_body is not None:
        edit = Stamp(text.updated_at)
        return replace(Origin.of(text), actor=notice.actor, actor_id=notice.actor_id, stamp=edit, head=head)
    stamp = Stamp(notice.labeled_at or notice.item.updated_at)
    return Origin(actor=notice.actor, actor_id=notice.actor_id, stamp=stamp, url=notice.item.url, head=head)


def _events_told_by(notice: ItemNotice, own: bool) -> list[Event]:
    """Those that comparing snapshots cannot find."""
    text = notice.text
    match notice.action:
        case Action.OPENED:
            return [Opened()]
        case Action.LABELED if notice.label:
            by_hand = [] if own else [LabeledByHand(notice.label, added=True)]
            return [*by_hand, LabelAdded(notice.label)]
        case Action.UNLABELED if notice.label and not own:
            return [LabeledByHand(notice.label, added=False)]
        case Action.TEXT_POSTED if text and text.review_state not in (None, ReviewState.COMMENTED) and not own:
            assert text.review_state
            return [Reviewed(text.review_state, text.body)]
        case Action.REVIEW_DISMISSED if text:
            return [ReviewDismissed(text.author, text.id)]
    return []


def _differ(was: Item, now: Item) -> bool:
    return replace(was, updated_at=now.updated_at) != now
