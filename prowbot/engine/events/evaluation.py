"""One event's way through the plugins: one round of reads, then the steps in order, then the rules."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Awaitable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

import structlog

from prowbot.engine.commands import replies
from prowbot.engine.commands.extraction import lines_by_identity
from prowbot.engine.commands.parser import Match
from prowbot.engine.events.missed_webhooks import find_reversed_writes, without_reversed
from prowbot.engine.events.plan import Plan
from prowbot.engine.events.queued import Reconcile
from prowbot.engine.events.steps import Adoption, CommandLine, PluginRetries, Step
from prowbot.engine.outbox import outbox
from prowbot.engine.outbox.outbox import LastWrite
from prowbot.engine.plugin import facts
from prowbot.engine.plugin.adoption_history import AdoptionHistory
from prowbot.engine.plugin.context import Context, EventScope
from prowbot.engine.plugin.declaration import Command, Listener, Need, Plugin
from prowbot.engine.plugin.effects import Audit, StartTask
from prowbot.engine.plugin.facts import fresh_pull
from prowbot.engine.plugin.registry import EnabledPlugins
from prowbot.engine.services import Services
from prowbot.engine.shadow.options import bot_logins
from prowbot.engine.state.audit import AuditEntry, AuditResult
from prowbot.engine.state.item_state import ItemState
from prowbot.engine.state.snapshot import JUST_AFTER, events_between
from prowbot.model.effects import Effect, React, Refuse, Reply, SetLabel, Write
from prowbot.model.events import Event, EventOrder, LabelAdded, Origin
from prowbot.model.items import Item, TextKind
from prowbot.model.markdown import code
from prowbot.model.stored import Unknown
from prowbot.queue import DeadLetter

MAX_CHANGES = 100  # by the commands of one text; each may cost a request
OPENING_DELAY = timedelta(minutes=2)  # how late the webhook that opens a pull request is still waited for


class Evaluation:
    """It changes nothing outside itself. What it concludes is recorded afterwards, in one transaction."""

    def __init__(
        self,
        services: Services,
        enabled: EnabledPlugins,
        state: ItemState,
        sent: Mapping[str, LastWrite],
        bot: str,
        background: bool,
    ) -> None:
        item = outbox.expected_item(state.snapshot, sent)
        self.plan = Plan(item, sent, state.decided, state.joined_late)
        self.notes: list[AuditEntry] = []
        self.asked_at: datetime | None = None  # when we received the first command that this answers
        self.dead_letters: list[DeadLetter] = _left_by_removed_plugins(state, enabled)
        retries = {name: retry for name, retry in state.retries.items() if name in enabled.plugins}
        self._retries = PluginRetries(retries, services.clock.now())
        self._scope = EventScope(
            services=services,
            github=services.github.reader(item.ref.repo, background),
            bot=bot,
            snapshot=state.snapshot,
            plan=self.plan,
            parser=enabled.parser,
            merge_blockers=enabled.merge_blockers,
            restricting=enabled.restricting,
            retries=self._retries.waiting,
            dead_letters=self.dead_letters,
            heard_since=state.heard_since,
            old_commands=state.old_commands or frozenset(),
        )
        self._enabled = enabled
        self._state = state
        self._sent = sent
        self._obeyed: dict[Origin, bool] = {}  # and whether it has started an errand
        self._responses: dict[Origin, list[Effect]] = defaultdict(list)  # the effects that each origin has caused
        self._left_to_rules: dict[str, set[Origin]] = defaultdict(set)  # by plugin, origins whose steps wrote nothing
        self._labels_asked: dict[str, tuple[SetLabel, Origin]] = {}  # by commands that do nothing but set labels
        self._changes_asked: Counter[Origin] = Counter()

    @property
    def state(self) -> ItemState:
        snapshot = replace(self._scope.snapshot, accounts=self._scope.accounts.logins)
        return replace(self._state, snapshot=snapshot, decided=self.plan.decided, retries=self._retries.waiting)

    def steps_for(self, events: Iterable[Event], origin: Origin) -> list[Step]:
        ctx = Context(self._scope, origin)
        steps = [Step(plugin, origin, event) for event in events for plugin in self._enabled.plugins]
        return [step for step in steps if is_wanted(step, ctx, self._enabled)]

    def echoes(self) -> list[Step]:
        """In shadow, the steps that the webhooks of our new labels would have brought."""
        item, now = self.plan.item, self._scope.services.clock.now()
        head = item.pull.head_sha if item.pull else None
        origin = Origin(actor=self._scope.bot, stamp=EventOrder(now), url=item.url, head=head)
        return self.steps_for(map(LabelAdded, sorted(item.labels - self.plan.before.labels)), origin)

    def adoptions(self, item: Item, revision: int, origin: Origin) -> list[Step]:
        """A step for each plugin that has yet to learn the item's past."""
        newcomers = [plugin for plugin in self._enabled.plugins.values() if plugin.name not in self._state.adopted_by]
        self._state = replace(self._state, adopted_by=self._state.adopted_by | {plugin.name for plugin in newcomers})
        if not self._state.heard_since or any(plugin.commands for plugin in newcomers):
            self._scope.heard_since = origin.stamp.at + JUST_AFTER
            self._state = replace(self._state, heard_since=self._scope.heard_since, old_commands=None)
        if self._state.old_commands is None:
            self._scope.old_commands = frozenset(lines_by_identity(item.body))
            self._state = replace(self._state, old_commands=self._scope.old_commands)
        return [
            Step(plugin.name, origin, Adoption(item, revision))
            for plugin in newcomers
            if any(adopter.on.includes(item) for adopter in plugin.adopters)
        ]

    async def look(self, origin: Origin) -> None:
        """Reads the pull request afresh, for `run` to take in."""
        await fresh_pull(Context(self._scope, origin))

    def refuse(self, origin: Origin, why: str, with_help: bool = False) -> None:
        url = replies.help_url(self._scope.services.public_url, self.plan.item.ref.repo)
        self._reply(Refuse(f"{why} [All commands]({url})." if with_help else why), origin)
        self._note(origin, None, "a command", AuditResult.REFUSED, why)

    async def run(self, steps: Sequence[Step], origin: Origin) -> None:
        steps = [step for step in steps if step.plugin in self._enabled.plugins]
        earlier = self._retries.resume(self._scope.services.clock.now(), {step.plugin for step in steps})
        earlier += [step for step in steps if isinstance(step.trigger, Adoption)]
        later = [step for step in steps if not isinstance(step.trigger, Adoption)]

        await self._read_ahead(earlier + later)
        ordered = earlier + self._missed() + later
        await self.take_all(step for step in ordered if not self._enabled.plugins[step.plugin].goes_last)
        for plugin in self._enabled.plugins.values():
            if plugin.goes_last:
                await self.take_all(step for step in ordered if step.plugin == plugin.name)
            if plugin.name not in self._retries.waiting:
                await self._derive(plugin, origin)
        self._break_silence()

    async def _read_ahead(self, steps: Iterable[Step]) -> None:
        """A failure comes up again when its step is taken."""
        reads: list[Awaitable[object]] = []
        for step in steps:
            with suppress(Exception):
                reads += reads_for(step, Context(self._scope, step.origin), self._enabled)
        with suppress(Exception):
            await (reads[0] if len(reads) == 1 else asyncio.gather(*reads, return_exceptions=True))

    def _missed(self) -> list[Step]:
        """Takes in a fresh read of the pull request, and gives the steps for what it shows that we had not heard."""
        scope = self._scope
        if not scope.fresh_pull:
            return []
        before, scope.snapshot = scope.snapshot, scope.snapshot.refreshed(scope.fresh_pull)
        self.plan.rebase(outbox.expected_item(scope.snapshot, self._sent))
        origin = Origin(actor=None, stamp=EventOrder(scope.fresh_pull.updated_at))
        return self.steps_for(events_between(before, scope.snapshot), origin)

    async def take_all(self, steps: Iterable[Step]) -> None:
        for step in steps:
            if not self._retries.holds_back(step):
                await self._take(step)

    async def _take(self, step: Step) -> None:
        try:
            effects = await effects_of(step, Context(self._scope, step.origin), self._enabled)
            undone = await find_reversed_writes(Context(self._scope, step.origin), step, effects)
        except Exception as error:
            self._fail(step.plugin, (step,), step.origin, error)
            return

        if undone:
            effects = without_reversed(effects, undone)
            effects.append(Audit(_subject(step), "not repeated, as someone has since decided otherwise by hand"))

        if any(isinstance(effect, Refuse) for effect in effects) and (until := self._opening_may_help_until(step)):
            self._retries.await_opening(step, until)
            return

        if isinstance(step.trigger, CommandLine):
            self.asked_at = self.asked_at or step.trigger.received_at
        effects = self._within_limit(step, effects)
        for effect in effects:
            self.plan.add(effect, step.origin, commanded=isinstance(step.trigger, CommandLine))
        self._note_labels(step, effects)
        self._responses[step.origin] += effects
        if not isinstance(step.trigger, Adoption) and not any(isinstance(effect, Write) for effect in effects):
            self._left_to_rules[step.plugin].add(step.origin)
        if refusals := [effect.text for effect in effects if isinstance(effect, Refuse)]:
            self._note(step.origin, step.plugin, _subject(step), AuditResult.REFUSED, " ".join(refusals))
        elif isinstance(step.trigger, CommandLine):
            self._note(step.origin, step.plugin, _subject(step), AuditResult.DONE)
            starts = any(isinstance(effect, StartTask) for effect in effects)
            self._obeyed[step.origin] = starts or self._obeyed.get(step.origin, False)

    def _note_labels(self, step: Step, effects: Sequence[Effect]) -> None:
        labels = [effect for effect in effects if isinstance(effect, SetLabel)]
        is_label_command = isinstance(step.trigger, CommandLine) and len(labels) == len(effects)
        for label in labels:
            self._labels_asked.pop(label.target, None)
            if is_label_command and not self.plan.is_overtaken(label.target, step.origin.stamp):
                self._labels_asked[label.target] = label, step.origin

    def _opening_may_help_until(self, step: Step) -> datetime | None:
        """A step that has overtaken the opening may be refused only because we cannot tell which head it saw."""
        ctx = Context(self._scope, step.origin)
        until = ctx.item.created_at + OPENING_DELAY
        if not (ctx.item.pull and self._scope.snapshot.may_be_as_opened and ctx.now < until):
            return None
        return until if ctx.moved_since and rests_on_head(step, ctx, self._enabled) else None

    def _within_limit(self, step: Step, effects: list[Effect]) -> list[Effect]:
        if not isinstance(step.trigger, CommandLine):
            return effects
        events_between = sum(isinstance(effect, Write) for effect in effects)
        if self._changes_asked[step.origin] + events_between > MAX_CHANGES:
            return [Refuse(replies.about_too_much(step.trigger.text, MAX_CHANGES))]
        self._changes_asked[step.origin] += events_between
        return effects

    async def _derive(self, plugin: Plugin, origin: Origin) -> None:
        ctx = Context(self._scope, origin)
        for rule in plugin.rules:
            try:
                effects = [effect async for effect in rule.derive(ctx)] if rule.on.includes(ctx.item) else []
            except Exception as error:
                self._fail(plugin.name, (), origin, error)
                return
            for effect in effects:
                self.plan.add(effect, origin)
            if len(causes := self._left_to_rules[plugin.name]) == 1:  # with several, the cause of a change is unknown
                self._responses[next(iter(causes))] += effects

    def _fail(self, plugin: str, steps: tuple[Step, ...], origin: Origin, error: Exception) -> None:
        failure = self._retries.failed(plugin, steps, error, self._scope.services.clock.now())
        self._scope.services.counters.plugin_failed(plugin, error)
        with structlog.contextvars.bound_contextvars(plugin=plugin):
            failure.log()
        if failure.retry_at:
            return

        subject = _subject(steps[0]) if steps else f"the rules of {plugin}"
        self.dead_letters.append(DeadLetter(Reconcile(self.plan.item.ref, steps).queued(), failure.cause))
        self._note(origin, plugin, subject, AuditResult.FAILED, failure.cause)
        is_command = steps and isinstance(steps[0].trigger, CommandLine)
        what = code(subject) if is_command else f"an update by the `{plugin}` plugin"
        apology = replies.about_dead_letter(what, failure.public_cause, self._scope.services.public_url)
        self.plan.add(Reply(apology) if steps else replies.once(subject, apology), origin)

    def _break_silence(self) -> None:
        for label, origin in self._labels_asked.values():
            if self.plan.item.has_label(label.name) != label.present and self.plan.item == self.plan.before:
                self._reply(Reply(replies.about_reversed_label(label)), origin)

        for origin, started in self._obeyed.items():
            if any(map(self.plan.shows, self._responses[origin])):
                continue
            if origin.text_kind is TextKind.REVIEW:  # which takes no reactions
                self.plan.add(Reply(replies.UNDER_WAY if started else replies.NOTHING_TO_CHANGE), origin)
            elif origin.text_kind:
                self.plan.add(React(origin.text_kind, origin.text_id), origin)

    def _reply(self, reply: Reply, origin: Origin) -> None:
        self.plan.add(reply, origin)
        self._responses[origin].append(reply)

    def _note(self, origin: Origin, plugin: str | None, subject: str, outcome: AuditResult, detail: str = "") -> None:
        self.notes.append(
            AuditEntry(
                subject=subject, outcome=outcome, detail=detail, actor=origin.actor, plugin=plugin, url=origin.url
            )
        )


def _left_by_removed_plugins(state: ItemState, enabled: EnabledPlugins) -> list[DeadLetter]:
    """Return a dead letter for each retry that holds events of a plugin that is no longer installed."""
    return [
        DeadLetter(Reconcile(state.snapshot.item.ref, retry.steps).queued(), f"the plugin {name} is not installed")
        for name, retry in state.retries.items()
        if name not in enabled.plugins and any(isinstance(step.trigger, Unknown) for step in retry.steps)
    ]


def _subject(step: Step) -> str:
    return step.trigger.text if isinstance(step.trigger, CommandLine) else type(step.trigger).__name__


def is_wanted(step: Step, ctx: Context, enabled: EnabledPlugins) -> bool:
    try:
        return bool(_listeners(step, ctx, enabled))
    except Exception:
        return True  # it fails again when the step is taken, where the failure is the plugin's alone


def reads_for(step: Step, ctx: Context, enabled: EnabledPlugins) -> list[Awaitable[object]]:
    """What the step will want to know, to be started ahead of it."""
    match step.trigger:
        case CommandLine():
            found = _find_command(step, enabled)
            if not found or not found[0].on.includes(ctx.item):
                return []
            return [found[0].allow.check(ctx), *(need(ctx) for need in found[0].needs)]
        case Adoption():
            return [facts.history(ctx)]
    return [need(ctx) for listener in _listeners(step, ctx, enabled) for need in listener.needs]


def rests_on_head(step: Step, ctx: Context, enabled: EnabledPlugins) -> bool:
    if isinstance(step.trigger, CommandLine):
        found = _find_command(step, enabled)
        return found is not None and facts.fresh_pull in found[0].needs
    return any(facts.fresh_pull in listener.needs for listener in _listeners(step, ctx, enabled))


async def effects_of(step: Step, ctx: Context, enabled: EnabledPlugins) -> list[Effect]:
    match step.trigger:
        case CommandLine():
            found = _find_command(step, enabled)
            return await _obey(*found, ctx) if found else []
        case Adoption(item, revision):
            bots = bot_logins(ctx.config, ctx.bot)
            history = await facts.history(ctx)  # which has today's logins, so the author must have theirs too
            past = AdoptionHistory(
                replace(item, author=ctx.item.author), revision, history, bots, enabled.parser, step.origin
            )
            adopters = [adopter for adopter in enabled.plugins[step.plugin].adopters if adopter.on.includes(item)]
            return [effect for adopter in adopters async for effect in adopter.restore(ctx, past)]

    effects: list[Effect] = []
    for listener in _listeners(step, ctx, enabled):
        await _meet(listener.needs, ctx)
        effects += [effect async for effect in listener.handle(ctx, step.trigger)]
    return effects


async def _obey(command: Command, match: Match, ctx: Context) -> list[Effect]:
    ctx = replace(ctx, command=match.name)
    if not command.on.includes(ctx.item):
        typed = next(spelling for spelling in command.syntax.spellings if spelling.name == match.name)
        return [Refuse(replies.about_wrong_item(str(typed), command.on.description))]
    if not await command.allow.check(ctx):
        allowed = command.allow.named(ctx) if command.allow.named else command.allow.description
        return [Refuse(replies.about_permission(str(command.syntax.spellings[0]), allowed))]
    await _meet(command.needs, ctx)
    return [effect async for effect in command.run(ctx, match)]


async def _meet(needs: Iterable[Need], ctx: Context) -> None:
    """These are usually in by now. If one has failed, the step fails with it."""
    for need in needs:
        await need(ctx)


def _find_command(step: Step, enabled: EnabledPlugins) -> tuple[Command, Match] | None:
    assert isinstance(step.trigger, CommandLine)
    match = enabled.parser.read(step.trigger.text)
    return (enabled.commands[match.syntax], match) if isinstance(match, Match) else None


def _listeners(step: Step, ctx: Context, enabled: EnabledPlugins) -> list[Listener]:
    return [listener for listener in enabled.plugins[step.plugin].listeners if listener.wants(ctx, step.trigger)]
