"""Decides what an event in an item's lane amounts to. A remark, or the echo of our own write, seldom to anything."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial

from sqlalchemy import Connection

from prowbot.engine.commands import extraction
from prowbot.engine.commands.extraction import ParsedCommands, is_plain_comment
from prowbot.engine.events.evaluation import Evaluation
from prowbot.engine.events.queued import Reconcile
from prowbot.engine.events.record import to_outcome
from prowbot.engine.events.steps import CommandLine, Step
from prowbot.engine.outbox import outbox
from prowbot.engine.outbox.outbox import LastWrite
from prowbot.engine.plugin.registry import EnabledPlugins
from prowbot.engine.repos import base_rewrites
from prowbot.engine.repos.base_rewrites import BaseRewritten
from prowbot.engine.services import Services
from prowbot.engine.shadow import mode
from prowbot.engine.shadow.options import bot_logins, is_shadowed
from prowbot.engine.state.audit import AuditEntry, AuditResult
from prowbot.engine.state.item_state import ItemState, load_state
from prowbot.engine.state.snapshot import Snapshot, events_between
from prowbot.model.errors import Gone, Unavailable
from prowbot.model.events import (
    Event,
    EventOrder,
    IssueRemoved,
    LabelAdded,
    LabeledByHand,
    Opened,
    Origin,
    PlainComment,
    RefreshEvent,
    ReviewDismissed,
    Reviewed,
    TextChanged,
)
from prowbot.model.items import Item, ItemRef, ReviewState, TextKind
from prowbot.model.webhooks import Action, ItemWebhook
from prowbot.queue import ClaimedTask, Outcome, Timer

BACKGROUND_RETRY = timedelta(minutes=1)

_ARRIVALS = (Action.OPENED, Action.TRANSFERRED_HERE)
_ABOUT_TEXT = (Action.TEXT_POSTED, Action.TEXT_EDITED, Action.TEXT_DELETED)
_ABOUT_A_CHANGE = (Action.PUSHED, Action.EDITED, Action.CLOSED, Action.REOPENED, Action.DRAFT_CHANGED)


@dataclass(frozen=True, slots=True)
class LoadedItem:
    state: ItemState | None
    sent: Mapping[str, LastWrite]


@dataclass(frozen=True, slots=True)
class EvaluationResult:
    evaluation: Evaluation
    sent: Mapping[str, LastWrite]
    record: Callable[[Connection], None]  # what the notice changes besides


def load_item(connection: Connection, ref: ItemRef) -> LoadedItem:
    sent = outbox.request_last_writes(connection, ref)
    return LoadedItem(load_state(connection, ref), sent())


async def on_webhook(
    services: Services,
    enabled: EnabledPlugins,
    task: ClaimedTask,
    delivery: str | None,
    webhook: ItemWebhook,
    loaded: LoadedItem,
) -> Outcome:
    if webhook.action is Action.REMOVED:
        state = loaded.state or await _first_state(services, enabled, webhook, is_made_up=False)
        return await retire(services, enabled, task, state, webhook.actor)
    if is_from_before_removal(webhook, loaded.state):
        return Outcome()
    result = await evaluate(
        services, enabled, webhook, loaded, task.created_at, task.background, is_made_up=not delivery
    )
    if not result:
        return Outcome()
    return to_outcome(result.evaluation, loaded.state, task, services.clock.now(), delivery, result.record)


async def evaluate(
    services: Services,
    enabled: EnabledPlugins,
    webhook: ItemWebhook,
    loaded: LoadedItem,
    received_at: datetime | None,
    background: bool,
    is_made_up: bool,
) -> EvaluationResult | None:
    """Stores nothing. None for a remark that is no reason to adopt its item."""
    ref = webhook.item.ref
    bot = await services.github.current_login(webhook.accounts)
    webhook = _with_login_of_bot(webhook, bot, services.github.account_id)
    own, shadowed = webhook.actor in bot_logins(services.config, bot), is_shadowed(services.config, ref.repo)
    asked = ParsedCommands() if own else await _asked(services, enabled, webhook, loaded.state)
    is_repeat = asked.is_repeat or _is_opened_again(webhook, loaded.state)
    told = [] if is_repeat or (shadowed and own and webhook.label) else _events_told_by(webhook, own)
    remarks = [] if own else [*_remarks_in(webhook), *_text_changes_in(webhook)]
    if not loaded.state and webhook.action in _ABOUT_TEXT and not (asked.lines or asked.refusals or told):
        glimpse = ItemState(snapshot=Snapshot.before(webhook, webhook.item.updated_at), joined_late=True)
        if not Evaluation(services, enabled, glimpse, {}, bot, False).steps_for(remarks, _origin(webhook, None)):
            return None

    state = loaded.state or await _first_state(services, enabled, webhook, is_made_up)
    state, last_sent = mode.in_mode(state, loaded.sent, shadowed)
    before = state.snapshot
    state = mode.with_webhook(_present(state), webhook, webhook.actor == bot, own)
    after = state.snapshot
    overtaken = [] if webhook.actor == bot else outbox.overwritten_targets(webhook, last_sent)
    sent = dict(last_sent) | {target: replace(last_sent[target], applied_at=None, digest=None) for target in overtaken}
    evaluation = Evaluation(services, enabled, state, sent, bot, background)

    origin = _origin(webhook, before.item.pull.head_sha if before.item.pull else None)
    if not own and (change := outbox.manual_change(webhook)):
        if outbox.may_undo(last_sent.get(change.target), change, webhook.item):
            evaluation.plan.add(change, origin, commanded=True)
        else:
            evaluation.plan.decide(change.target, origin.stamp)
    for refusal in asked.refusals:
        evaluation.asked_at = received_at
        evaluation.refuse(origin, refusal, with_help=refusal == asked.last_mistake)
    mover = Origin(
        actor=webhook.actor if webhook.action in _ABOUT_A_CHANGE else None,
        actor_id=webhook.actor_id if webhook.action in _ABOUT_A_CHANGE else None,
        stamp=EventOrder(webhook.item.updated_at),
        head=webhook.previous_head,
    )
    steps = [
        *evaluation.steps_for([*mode.left_behind(loaded.state, shadowed), *events_between(before, after)], mover),
        *evaluation.steps_for([*told, *remarks], origin),
        *(Step(plugin, origin, CommandLine(line, received_at)) for plugin, line in asked.lines),
    ]

    was = outbox.expected_item(before, last_sent)
    tampered = bool(overtaken) and webhook.action is Action.TEXT_EDITED
    compared = shadowed and webhook.label  # the rules then say why we have it or not
    if steps or tampered or compared or webhook.action in _ARRIVALS or _differ(was, evaluation.plan.item):
        if after.contradicts(webhook):
            await evaluation.look(origin)
        await evaluation.run(evaluation.adoptions(was, before.revision, origin) + steps, origin)

    def record(connection: Connection) -> None:
        mode.record_mode(connection, loaded.state, state)
        outbox.mark_overwritten(connection, ref, overtaken)
        if webhook.text:
            extraction.save_handled(connection, ref, webhook.text, asked.identities)

    return EvaluationResult(evaluation, sent, record)


async def look_again(services: Services, enabled: EnabledPlugins, task: ClaimedTask, work: Reconcile) -> Outcome:
    loaded = await services.database.read(partial(load_item, ref=work.ref), indexed=True)
    shadowed, revisits = is_shadowed(services.config, work.ref.repo), isinstance(work.event, RefreshEvent)
    if loaded.state and loaded.state.removed_at and not revisits:
        return Outcome()

    async def deliberate(state: ItemState, missed: list[Event], look_first: bool) -> Evaluation:
        origin = Origin(actor=None, stamp=EventOrder(state.snapshot.item.updated_at))
        bot = await services.github.login()
        evaluation = Evaluation(services, enabled, state, sent, bot, task.background)
        if look_first:
            await evaluation.look(origin)
        steps = [*work.steps, *evaluation.steps_for([*missed, work.event] if work.event else [], origin)]
        steps = evaluation.steps_for(mode.left_behind(loaded.state, shadowed), origin) + steps
        if steps or not work.event:
            adoptions = evaluation.adoptions(evaluation.plan.item, state.snapshot.revision, origin)
            await evaluation.run(adoptions + steps, origin)
        return evaluation

    try:
        if revisits:
            state = await _state_afresh(services, work.ref, loaded.state, task.background)
        else:
            state = loaded.state or await _state_by_looking(services, work.ref)
        if not state:
            return await retire(services, enabled, task, loaded.state, actor=None)
        state, sent = mode.in_mode(state, loaded.sent, shadowed)
        state, missed = await _with_missed_events(services, work, loaded.state, state)
        evaluation = await deliberate(state, missed, look_first=False)
        if task.background and not revisits and evaluation.plan.item.is_pull and evaluation.plan.is_visible():
            # Nobody asked for this, and the push that woke us may be this very pull request's merge.
            evaluation = await deliberate(state, missed, look_first=True)
    except Unavailable as outage:
        if not task.background:
            raise
        due = outage.until or services.clock.now() + BACKGROUND_RETRY  # out of the lane, where commands would wait
        name = f"news {task.id}" if work.event else f"look again {work.ref}"
        return Outcome(timers=[Timer(name, due, work.queued(background=True))])
    first = partial(mode.record_mode, was=loaded.state, now=state)
    return to_outcome(evaluation, loaded.state, task, services.clock.now(), first=first)


async def _with_missed_events(
    services: Services, work: Reconcile, stored: ItemState | None, state: ItemState
) -> tuple[ItemState, list[Event]]:
    """Return the belief after the news, and the changes of which no webhook of the item has told."""
    if not isinstance(work.event, BaseRewritten):
        return state, events_between(stored.snapshot, state.snapshot) if stored else []
    reader = services.github.reader(work.ref.repo)
    snapshot, events = await base_rewrites.apply_rewrite(reader, state.snapshot, work.event, services.clock.now())
    return replace(state, snapshot=snapshot), events


def _with_login_of_bot(webhook: ItemWebhook, bot: str, bot_id: int | None) -> ItemWebhook:
    """The echo of our own write may be from before the bot was renamed."""
    return replace(webhook, actor=bot) if bot_id and webhook.actor_id == bot_id and webhook.actor != bot else webhook


async def _asked(
    services: Services, enabled: EnabledPlugins, webhook: ItemWebhook, state: ItemState | None
) -> ParsedCommands:
    lines, deed = extraction.new_lines(webhook), extraction.review_identity(webhook)
    keeps_version = _needs_version(webhook, state)
    if not ((lines or deed or keeps_version) and webhook.text):
        return ParsedCommands()
    taken = await services.database.read(
        partial(extraction.load_handled, ref=webhook.item.ref, text=webhook.text), indexed=True
    )
    listed = services.config.listed_for(webhook.item.ref.repo)
    asked = extraction.read_commands(webhook, lines, taken, enabled, listed) if lines else ParsedCommands()
    if keeps_version:
        asked.identities.append(extraction.version_identity(webhook.text))
    if deed in taken:
        asked.is_repeat = True
    elif deed:
        asked.identities.append(deed)
    asked.identities = [identity for identity in dict.fromkeys(asked.identities) if identity not in taken]
    return asked


def _needs_version(webhook: ItemWebhook, state: ItemState | None) -> bool:
    """Whether catching up would misread this text, unless we record that we have seen it as it reads now.

    GitHub gives an edited review no new time, so an edit to it would pass for its author's first words. In an edited
    comment from before the adoption, the old commands would pass for ones that the edit added.
    """
    if webhook.text is None or webhook.text.kind is TextKind.DESCRIPTION:
        return False
    if webhook.previous_body is None:
        return webhook.text.kind is TextKind.REVIEW and webhook.action is Action.TEXT_POSTED
    return not (state and state.heard_since) or webhook.text.created_at < state.heard_since


async def _first_state(
    services: Services, enabled: EnabledPlugins, webhook: ItemWebhook, is_made_up: bool
) -> ItemState:
    """A notice that is made up shows the item as it is today, so its head may be as new as its last change."""
    snapshot = Snapshot.before(webhook, webhook.item.updated_at if is_made_up else _origin(webhook, None).stamp.at)
    if webhook.action is Action.OPENED:
        since = webhook.item.created_at
        return ItemState(snapshot=snapshot, joined_late=False, adopted_by=frozenset(enabled.plugins), heard_since=since)
    if webhook.item.is_pull and not webhook.item.pull:
        ref = webhook.item.ref
        snapshot = snapshot.refreshed(await services.github.reader(ref.repo).items.pull(ref.number))
    return ItemState(snapshot=snapshot, joined_late=True)


async def _state_by_looking(services: Services, ref: ItemRef) -> ItemState | None:
    """For news about a pull request that no webhook has told us of. None if there is no such pull request."""
    try:
        item = await services.github.reader(ref.repo).items.pull(ref.number)
    except Gone:
        return None
    snapshot = Snapshot(item=item, pull_as_of=item.updated_at, moved_at=item.updated_at, missed_opening=True)
    return ItemState(snapshot=snapshot, joined_late=True)


async def _state_afresh(
    services: Services, ref: ItemRef, state: ItemState | None, background: bool
) -> ItemState | None:
    """Takes in the item as it is now, just as if a webhook had brought it. None if it is gone."""
    items = services.github.reader(ref.repo, background).items
    try:
        item = await items.get(ref.number)
        item = await items.pull(ref.number) if item.is_pull else item
    except Gone:
        return None
    webhook = ItemWebhook(action=Action.TEXT_POSTED, actor="", item=item)
    if state:
        return mode.with_webhook(_present(state), webhook, by_us=False, by_a_bot_of_ours=False)
    return ItemState(snapshot=Snapshot.before(webhook, item.updated_at), joined_late=True)


def _present(state: ItemState) -> ItemState:
    """Take back the removal of an issue that GitHub has shown again."""
    return replace(state, removed_at=None) if state.removed_at else state


def _is_opened_again(webhook: ItemWebhook, state: ItemState | None) -> bool:
    """The resync may have made this webhook up before it came."""
    if webhook.action is not Action.OPENED or state is None:
        return False
    missed = state.snapshot.missed_opening
    return not (state.joined_late if missed is None else missed)


def _remarks_in(webhook: ItemWebhook) -> list[Event]:
    return (
        [PlainComment()]
        if webhook.action is Action.TEXT_POSTED and webhook.text and is_plain_comment(webhook.text)
        else []
    )


def _text_changes_in(webhook: ItemWebhook) -> list[Event]:
    if webhook.text and webhook.action is Action.TEXT_DELETED:
        return [TextChanged(replace(webhook.text, body=""), webhook.text.body)]
    return [TextChanged(webhook.text, webhook.previous_body)] if webhook.text and webhook.previous_body else []


def _origin(webhook: ItemWebhook, head: str | None) -> Origin:
    text = webhook.text
    if text and webhook.action in (Action.OPENED, Action.TEXT_POSTED):
        return Origin.of(text, head)
    if text and webhook.previous_body is not None:
        edit = EventOrder(text.updated_at)
        return replace(Origin.of(text), actor=webhook.actor, actor_id=webhook.actor_id, stamp=edit, head=head)
    stamp = EventOrder(webhook.labeled_at or webhook.item.updated_at)
    return Origin(actor=webhook.actor, actor_id=webhook.actor_id, stamp=stamp, url=webhook.item.url, head=head)


def _events_told_by(webhook: ItemWebhook, own: bool) -> list[Event]:
    """Those that comparing snapshots cannot find."""
    text = webhook.text
    match webhook.action:
        case Action.OPENED:
            return [Opened()]
        case Action.LABELED if webhook.label:
            by_hand = [] if own else [LabeledByHand(webhook.label, added=True)]
            return [*by_hand, LabelAdded(webhook.label)]
        case Action.UNLABELED if webhook.label and not own:
            return [LabeledByHand(webhook.label, added=False)]
        case Action.TEXT_POSTED if text and text.review_state not in (None, ReviewState.COMMENTED) and not own:
            assert text.review_state
            return [Reviewed(text.review_state, text.body)]
        case Action.REVIEW_DISMISSED if text:
            return [ReviewDismissed(text.author, text.id)]
    return []


def _differ(was: Item, now: Item) -> bool:
    return replace(was, updated_at=now.updated_at) != now


async def retire(
    services: Services, enabled: EnabledPlugins, task: ClaimedTask, state: ItemState | None, actor: str | None
) -> Outcome:
    """Mark the issue as removed, drop the work that waits for it, and tell the plugins. No rule runs."""
    if not state or state.removed_at or state.snapshot.item.is_pull:
        return Outcome()
    now, ref = services.clock.now(), state.snapshot.item.ref
    removed = replace(state, removed_at=now, retries={})
    evaluation = Evaluation(services, enabled, removed, {}, await services.github.login(), task.background)
    await evaluation.take_all(evaluation.steps_for([IssueRemoved()], Origin(actor=actor, stamp=EventOrder(now))))
    evaluation.notes.append(
        AuditEntry(subject="the issue was transferred or deleted", outcome=AuditResult.DONE, actor=actor)
    )
    return to_outcome(evaluation, state, task, now, task.delivery, partial(outbox.drop_pending, ref=ref))


def is_from_before_removal(webhook: ItemWebhook, state: ItemState | None) -> bool:
    """Whether this is a late webhook of a removed issue.

    A newer one shows that the issue is back: GitHub also answers 404 or 410 while access or issues are switched off.
    """
    return bool(state and state.removed_at and webhook.item.updated_at <= state.removed_at)
