"""Lets a team of maintainers set the milestone of issues and pull requests."""

from prowbot.api import Context, Effects, Options, Permission, Plugin, Refuse, SetMilestone, Shared, facts
from prowbot.config import for_name
from prowbot.engine.commands.parser import unquoted
from prowbot.model.markdown import code, code_listing

MAX_CHOICES = 30


class Maintainers(Options):
    maintainers_team: str = ""
    """The slug of the team that may set milestones."""
    maintainers_id: int = 0
    """The team's numeric id, used if no slug is given."""
    maintainers_friendly_name: str = ""
    """What a refusal calls the team."""


OPTIONS = Shared(
    "repo_milestone",
    dict[str, Maintainers],
    shape='Options under `ORG/REPO`, or under `""` for all other repositories.',
)

plugin = Plugin("milestone", __doc__, options=[OPTIONS])


def _maintainers(ctx: Context) -> Maintainers:
    entries = ctx.options(OPTIONS)
    return [Maintainers(), *for_name(entries, ""), *for_name(entries, ctx.repo)][-1]


async def _is_maintainer(ctx: Context) -> bool:
    team = _maintainers(ctx)
    slug: str | None = team.maintainers_team
    if not slug and team.maintainers_id:
        slug = await ctx.github.people.numbered_team_slug(team.maintainers_id)
    return await facts.in_team(ctx, slug, ctx.actor) if slug else False


def _name_maintainers(ctx: Context) -> str:
    team = _maintainers(ctx)
    if not (team.maintainers_team or team.maintainers_id):
        return "the milestone maintainers (`repo_milestone` in `plugins.yaml` names none here)"
    name = team.maintainers_friendly_name or "the milestone maintainers"
    return f"{name} ({code(f'{ctx.item.ref.org}/{team.maintainers_team}')})" if team.maintainers_team else name


maintainers = Permission(("the milestone maintainers",), _is_maintainer, _name_maintainers)


@plugin.command("/milestone TITLE...", allow=maintainers)
async def milestone(ctx: Context, title: str) -> Effects:
    """Set the milestone to an open one, even after the merge. `/milestone clear` removes the milestone."""
    if title.lower() == "clear":
        yield SetMilestone(None, None)
        return

    milestones = await ctx.github.milestones.open()
    title = title if title in milestones else unquoted(title)
    if title in milestones:
        yield SetMilestone(title, milestones[title])
    elif milestones:
        choices = code_listing(sorted(milestones), "or", MAX_CHOICES)
        yield Refuse(f"there is no open milestone {code(title)}. Comment `/milestone` with {choices}.")
    else:
        yield Refuse(f"there is no open milestone {code(title)}, nor any other. Create it on GitHub first.")
