"""Calls a plugin's handlers for one step, after the checks and reads that they declare."""

from collections.abc import Awaitable, Iterable
from dataclasses import replace

from prowbot.engine.commands import replies
from prowbot.engine.commands.parser import Match
from prowbot.engine.events.steps import Adoption, CommandLine, Step
from prowbot.engine.plugin import facts
from prowbot.engine.plugin.adoption_history import AdoptionHistory
from prowbot.engine.plugin.context import Context
from prowbot.engine.plugin.declaration import Command, Listener, Need
from prowbot.engine.plugin.registry import EnabledPlugins
from prowbot.engine.shadow.options import our_logins
from prowbot.model.effects import Effect, Refuse


def is_wanted(step: Step, ctx: Context, enabled: EnabledPlugins) -> bool:
    try:
        return bool(_listeners(step, ctx, enabled))
    except Exception:
        return True  # it fails again when the step is taken, where the failure is the plugin's alone


def reads_for(step: Step, ctx: Context, enabled: EnabledPlugins) -> list[Awaitable[object]]:
    """What the step will want to know, to be started ahead of it."""
    match step.trigger:
        case CommandLine():
            found = _command(step, enabled)
            if not found or not found[0].on.includes(ctx.item):
                return []
            return [found[0].allow.check(ctx), *(need(ctx) for need in found[0].needs)]
        case Adoption():
            return [facts.history(ctx)]
    return [need(ctx) for listener in _listeners(step, ctx, enabled) for need in listener.needs]


def rests_on_head(step: Step, ctx: Context, enabled: EnabledPlugins) -> bool:
    if isinstance(step.trigger, CommandLine):
        found = _command(step, enabled)
        return found is not None and facts.fresh_pull in found[0].needs
    return any(facts.fresh_pull in listener.needs for listener in _listeners(step, ctx, enabled))


async def effects_of(step: Step, ctx: Context, enabled: EnabledPlugins) -> list[Effect]:
    match step.trigger:
        case CommandLine():
            found = _command(step, enabled)
            return await _obey(*found, ctx) if found else []
        case Adoption(item, revision):
            bots = our_logins(ctx.config, ctx.bot)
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
        return [Refuse(replies.about_place(str(typed), command.on.description))]
    if not await command.allow.check(ctx):
        allowed = command.allow.named(ctx) if command.allow.named else command.allow.description
        return [Refuse(replies.about_permission(str(command.syntax.spellings[0]), allowed))]
    await _meet(command.needs, ctx)
    return [effect async for effect in command.run(ctx, match)]


async def _meet(needs: Iterable[Need], ctx: Context) -> None:
    """These are usually in by now. If one has failed, the step fails with it."""
    for need in needs:
        await need(ctx)


def _command(step: Step, enabled: EnabledPlugins) -> tuple[Command, Match] | None:
    assert isinstance(step.trigger, CommandLine)
    match = enabled.parser.read(step.trigger.text)
    return (enabled.commands[match.syntax], match) if isinstance(match, Match) else None


def _listeners(step: Step, ctx: Context, enabled: EnabledPlugins) -> list[Listener]:
    return [listener for listener in enabled.plugins[step.plugin].listeners if listener.wants(ctx, step.trigger)]
