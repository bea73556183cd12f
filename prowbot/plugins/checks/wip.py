"""Sets `do-not-merge/work-in-progress` on drafts, and on pull requests whose title starts with WIP."""

import re

from prowbot.api import OPEN_PULL_REQUESTS, BlockingLabel, Context, Effects, Plugin

WIP_TITLE = re.compile(r"\W?WIP\W", re.IGNORECASE | re.ASCII)

plugin = Plugin("wip", __doc__)
LABEL = plugin.label(
    "do-not-merge/work-in-progress",
    color="e11d21",
    description="A draft, or its title starts with WIP.",
    blocks="It is marked as work in progress.",
    remedy="Take `WIP` out of the title.",
    kind="draft",
)
blocking_label = BlockingLabel(plugin, LABEL)


@plugin.rule(on=OPEN_PULL_REQUESTS)
async def update_label(ctx: Context) -> Effects:
    unfinished = ctx.pull.draft or WIP_TITLE.match(ctx.item.title) is not None
    yield blocking_label.update(ctx, failing=unfinished)
    if not unfinished and await blocking_label.waived_by(ctx):
        yield blocking_label.end_waiver()  # saying WIP again must block again, even with no push in between
