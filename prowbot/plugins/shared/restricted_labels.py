"""The `label` section of plugins.yaml. Its restrictions bind every command that sets a label by name."""

import asyncio

from prowbot.api import ByScope, Context, Options, Refuse, SetLabel, Shared, facts, for_repo, markdown


class AssignOn(Options):
    label: str
    """The label that makes the bot assign the allowed users."""


class RestrictedLabel(Options):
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


OPTIONS = Shared("label", LabelOptions)


def restrictions(ctx: Context) -> list[RestrictedLabel]:
    """Return the restricted labels of `*`, the organisation and the repository."""
    return [each for level in for_repo(ctx.options(OPTIONS).restricted_labels, ctx.repo) for each in level]


async def if_restricted(ctx: Context, change: SetLabel) -> SetLabel | Refuse | None:
    """Return the change of a restricted label if it is allowed, or else a refusal. None for other labels."""
    entries = [each for each in restrictions(ctx) if each.label.lower() == change.name.lower()]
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
