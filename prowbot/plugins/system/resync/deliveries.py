"""Recovers failed deliveries from GitHub's log of each webhook, and stores them as `/hook` would have."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

import structlog
from sqlalchemy import JSON, Connection, PrimaryKeyConstraint, func, select
from sqlalchemy.orm import Mapped, mapped_column

from prowbot.api import Effects, Handlers, ItemRef, Record, Refused, Save, SetTimer, StartTask, TaskContext, Unavailable
from prowbot.db.records import load_records
from prowbot.db.tables import DeliveryRow, RepoRow
from prowbot.engine.events.receive import store_webhook
from prowbot.engine.state.served import ServedRow, served_since
from prowbot.github.hook_log import APP_HOOK, DeliveryAttempt, HookLog
from prowbot.github.webhooks import read_any_envelope, read_payload, signatures
from prowbot.model.errors import Unreadable
from prowbot.plugins.system.resync.items import ResyncTask
from prowbot.plugins.system.resync.options import resync_period

EVERY = timedelta(hours=1)
RELIST_HOOKS_AFTER = timedelta(days=1)

MAX_FETCHED = 300  # deliveries per task
CONTINUE_AFTER = timedelta(minutes=1)
OVERLAP = timedelta(minutes=5)  # an attempt enters the log only once it has ended
MAX_AGE = timedelta(days=7)  # GitHub's log goes back no further, and delivery ids are stored for longer
GUIDS_AT_ONCE = 500

log = structlog.get_logger()

handlers = Handlers()


@dataclass(frozen=True, slots=True)
class RecoverDeliveries(ResyncTask, tag="resync.recover_deliveries"):
    """Find the webhooks that point at the bot, as far as GitHub shows them, and start a recovery of each."""


@dataclass(frozen=True, slots=True)
class RecoverHook(ResyncTask, tag="resync.recover_hook"):
    """Fetch the deliveries that one webhook failed to make."""

    scope: str  # the organisation or repository that has the webhook; empty for an App's
    hook: str

    @property
    def lane(self) -> str:
        return self.hook


class HookCursor(Record, kw_only=True):
    """How far a webhook's log has been read. The `repo` column holds the webhook's path in GitHub's API."""

    __tablename__ = "resync_hooks"
    __table_args__ = (PrimaryKeyConstraint("repo", "number"),)

    since: Mapped[datetime]
    fetched: Mapped[list[str]] = mapped_column(JSON)  # GUIDs fetched after `since`, even if they were then ignored


handlers.repeat(RecoverDeliveries(), every=lambda config: EVERY if resync_period(config) else None)


@handlers.worker
async def recover_deliveries(ctx: TaskContext, task: RecoverDeliveries) -> Effects:
    if not resync_period(ctx.config):
        return
    if ctx.services.github.is_app:
        yield StartTask(RecoverHook("", APP_HOOK), background=True)
        return

    known = await ctx.query(lambda connection: connection.scalars(select(RepoRow.name)).all())
    repos = {name.lower() for name in [*known, *ctx.config.scopes] if "/" in name and ctx.config.serves(name)}
    orgs = {scope.partition("/")[0] for scope in ctx.config.scopes}
    covered = set()
    try:
        for scope in [*sorted(orgs), *sorted(repos)]:
            if scope.partition("/")[0] not in covered:
                for hook in await _find_hooks(ctx, scope):
                    covered.add(scope)
                    yield StartTask(RecoverHook(scope, hook), background=True)
    except Unavailable as outage:
        log.info("the search for the bot's webhooks waits for its next turn", cause=str(outage))


async def _find_hooks(ctx: TaskContext, scope: str) -> list[str]:
    url = f"{ctx.public_url}/hook"

    async def fetch() -> list[str]:
        try:
            return await ctx.services.github.hooks_to(scope, url)
        except Refused:  # most tokens lack the right to list webhooks
            return []

    return await ctx.cache.recent(f"hooks {scope} {url}", list[str], fetch, RELIST_HOOKS_AFTER)


@handlers.worker
async def recover_hook(ctx: TaskContext, task: RecoverHook) -> Effects:
    ref, began = ItemRef(task.hook, 0), ctx.now
    cursor = await ctx.query(partial(_load_cursor, ref=ref, now=began))
    hook_log = ctx.services.github.hook_log(task.scope, task.hook)
    try:
        attempts = await hook_log.attempts(max(cursor.since, began - MAX_AGE))
    except (Refused, Unavailable) as error:
        log.info("cannot list deliveries", hook=task.hook, cause=str(error))
        return

    fetched, again_at = set(cursor.fetched), began + CONTINUE_AFTER
    missed = await ctx.query(partial(_missed, attempts=attempts, fetched=fetched))
    try:
        for attempt in missed[:MAX_FETCHED]:
            await _recover(ctx, hook_log, attempt)
            fetched.add(attempt.guid)
    except Unavailable as outage:
        again_at = outage.until or again_at

    left = [attempt.delivered_at for attempt in missed if attempt.guid not in fetched]
    since = max(cursor.since, min([began - OVERLAP, *left]))
    fetched &= {attempt.guid for attempt in attempts if attempt.delivered_at >= since}
    yield Save(HookCursor(since=since, fetched=sorted(fetched)), ref=ref)
    if left:
        yield SetTimer(f"recover {task.hook}", again_at, StartTask(task, background=True))


def _load_cursor(connection: Connection, ref: ItemRef, now: datetime) -> HookCursor:
    for cursor in load_records(connection, HookCursor, ref):
        return cursor
    return HookCursor(since=connection.scalar(select(func.min(ServedRow.since))) or now, fetched=[])


def _missed(connection: Connection, attempts: list[DeliveryAttempt], fetched: Collection[str]) -> list[DeliveryAttempt]:
    """Return the first attempt at each failed delivery, unless the bot has it anyway, as it may after a timeout."""
    accepted = {attempt.guid for attempt in attempts if attempt.was_accepted}
    failed: dict[str, DeliveryAttempt] = {}
    for attempt in attempts:
        if attempt.guid not in accepted and attempt.guid not in fetched:
            failed.setdefault(attempt.guid, attempt)
    guids = list(failed)
    for start in range(0, len(guids), GUIDS_AT_ONCE):
        stored = select(DeliveryRow.id).where(DeliveryRow.id.in_(guids[start : start + GUIDS_AT_ONCE]))
        for guid in connection.scalars(stored):
            del failed[guid]
    return list(failed.values())


async def _recover(ctx: TaskContext, hook_log: HookLog, attempt: DeliveryAttempt) -> None:
    try:
        body = await hook_log.body(attempt)
        if body and not await _predates_serving(ctx, attempt, body):
            headers = partial(_onward_headers, ctx, attempt, body)
            receipt = await store_webhook(ctx.services, attempt.guid, attempt.event, body, headers)
            log.info("fetched a missed delivery", delivery=attempt.guid, outcome=receipt.value)
    except (Refused, Unreadable) as error:
        log.warning("cannot fetch a missed delivery", delivery=attempt.guid, cause=str(error))


async def _predates_serving(ctx: TaskContext, attempt: DeliveryAttempt, body: bytes) -> bool:
    """Say whether a delivery is from before the bot began to serve its repository."""
    envelope = read_any_envelope(attempt.event, read_payload(body))
    switched_on = await ctx.query(partial(served_since, repo=envelope.repo)) if envelope else None
    return switched_on is not None and attempt.delivered_at < switched_on


def _onward_headers(ctx: TaskContext, attempt: DeliveryAttempt, body: bytes) -> dict[str, str]:
    """Return headers for external plugins, signed anew, as GitHub does not return the bytes that it signed."""
    headers = {"X-GitHub-Delivery": attempt.guid, "X-GitHub-Event": attempt.event}
    secrets = ctx.services.webhook_secrets()
    return headers | signatures(body, secrets[0]) if secrets else headers
