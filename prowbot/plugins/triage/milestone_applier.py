"""Gives a pull request its base branch's milestone at the merge and, except on the default branch, on opening."""

from prowbot.api import PULL_REQUESTS, Context, Effects, Merged, Opened, Plugin, SetComment, SetMilestone, Shared
from prowbot.config import for_name
from prowbot.model.markdown import code

TOPIC = "milestone"

OPTIONS = Shared(
    "milestone_applier",
    dict[str, dict[str, str]],
    shape="Under `ORG/REPO`, a map from the exact name of a branch to the title of its milestone.",
)

plugin = Plugin("milestoneapplier", __doc__, options=[OPTIONS])


def _title(ctx: Context) -> str:
    entries = for_name(ctx.options(OPTIONS), ctx.repo)
    return entries[-1].get(ctx.pull.base_ref, "") if entries else ""


@plugin.listen(Opened, Merged, on=PULL_REQUESTS, when=lambda ctx, event: bool(_title(ctx)))
async def apply(ctx: Context, event: Opened | Merged) -> Effects:
    title, branch = _title(ctx), ctx.pull.base_ref
    if title == ctx.item.milestone:
        yield SetComment(TOPIC, None)
        return
    if isinstance(event, Opened) and branch == await ctx.github.repository.default_branch():
        return  # the release that will include it is not known until it merges

    milestones = await ctx.github.repository.open_milestones()
    if title in milestones:
        yield SetMilestone(title, milestones[title], because=f"it is the milestone of {branch}")
        yield SetComment(TOPIC, None)
    else:
        yield SetComment(
            TOPIC,
            f"The milestone was not set, because {code(title)}, the one for {code(branch)}, is not an open milestone. "
            "Create it, or correct `milestone_applier` in `plugins.yaml`.",
        )
