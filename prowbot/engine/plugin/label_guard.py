"""Decides who may change a label, an assignee or a reviewer by command.

A restricted label is for the people that `plugins.yaml` lists, and a stranger may not undo what a maintainer has done.
"""

import asyncio

from prowbot.config import ByScope, Config, Layered, Options, Shared, for_repo
from prowbot.engine.plugin import facts
from prowbot.engine.plugin.context import Context
from prowbot.model import markdown
from prowbot.model.effects import Effect, Refuse, SetAssignee, SetLabel, SetReviewer, Write


class AssignOn(Options):
    label: str
    """The label that makes the bot assign the allowed users."""


class RestrictedLabel(Options):
    """An entry of `label.restricted_labels` in plugins.yaml."""

    label: str
    """The label. It may be one of a category, such as `priority/critical-urgent`."""
    allowed_users: tuple[str, ...] = ()
    """The logins of the people who may add and remove the label."""
    allowed_teams: tuple[str, ...] = ()
    """The slugs of teams whose members may add and remove the label."""
    assign_on: tuple[AssignOn, ...] = ()
    """When a pull request gets one of these labels, the allowed users are assigned to it."""


class LabelOptions(Options):
    additional_labels: tuple[str, ...] = ()
    """The labels that anyone may set with `/label`."""
    restricted_labels: ByScope[tuple[RestrictedLabel, ...]] = {}
    """By `*`, `ORG` or `ORG/REPO`, labels that only some people may set. The three levels add up."""


class StrangerOptions(Options):
    may_triage: bool = False
    """As in Prow, let anyone mark items stale, close them, and undo a maintainer's labels and assignments."""


OPTIONS = Shared("label", LabelOptions)
STRANGERS = Layered("strangers", StrangerOptions)


def restricted_labels(config: Config, repo: str) -> list[RestrictedLabel]:
    """Return the restricted labels of `*`, the organisation and the repository."""
    return [each for level in for_repo(config.options(OPTIONS, repo).restricted_labels, repo) for each in level]


async def if_restricted(ctx: Context, change: SetLabel) -> SetLabel | Refuse | None:
    """Return the change of a restricted label if it is allowed, or else a refusal. None for other labels."""
    entries = [each for each in restricted_labels(ctx.config, ctx.repo) if each.label.lower() == change.name.lower()]
    if not entries:
        return None

    users = sorted({user.lower() for each in entries for user in each.allowed_users})
    teams = sorted({team for each in entries for team in each.allowed_teams})
    if ctx.actor in users or any(await asyncio.gather(*(facts.in_team(ctx, team, ctx.actor) for team in teams))):
        return change

    allowed = [*map(markdown.code, users), *(f"the team {markdown.code(team)}" for team in teams)]
    act = f"{'add' if change.present else 'remove'} {markdown.code(change.name)}"
    if not allowed:
        return Refuse(f"nobody may {act} by command: it is restricted, and `plugins.yaml` allows no one.")
    return Refuse(f"only {markdown.listing(allowed)} may {act}. Ask one of them.")


async def may_triage(ctx: Context, login: str) -> bool:
    """Say whether someone may undo others' triage: a maintainer, or anyone where the config allows that."""
    return ctx.options(STRANGERS).may_triage or await facts.is_maintainer(ctx, login)


async def _guard_label(ctx: Context, change: SetLabel) -> list[SetLabel | Refuse]:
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


async def guard_labels(ctx: Context, *changes: SetLabel) -> list[SetLabel | Refuse]:
    """Return a command's `SetLabel` effects if the commenter may make them all, or else a refusal. Yield the result.

    The function applies `restricted_labels`, and keeps a stranger from undoing a maintainer's decision.
    """
    effects = [effect for change in changes for effect in await _guard_label(ctx, change)]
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
