"""Sets `needs-rebase` on pull requests that conflict with their base branch, whichever of the two has moved."""

from datetime import timedelta

from prowbot.api import (
    OPEN_PULL_REQUESTS,
    BlockingLabel,
    Config,
    Context,
    Effects,
    Plugin,
    PushWebhook,
    Reopened,
    SetComment,
    StartTask,
    Task,
)
from prowbot.model.markdown import code
from prowbot.plugins.checks.needs_rebase.trials import (
    NAME,
    MergeTried,
    Trial,
    TryAllBranches,
    TryMerges,
    try_all,
    try_merges,
)

SWEEP_PERIOD = timedelta(hours=1)

plugin = Plugin(NAME, __doc__, replaces=(NAME,))
LABEL = plugin.label(
    "needs-rebase",
    color="e11d21",
    description="Conflicts with its base branch.",
    blocks="It conflicts with its base branch.",
    remedy="Rebase it and push.",
    kind="conflict",
)
gate = BlockingLabel(plugin, LABEL)


def after_push(config: Config, push: PushWebhook) -> Task | None:
    return TryMerges(push.repo, push.branch) if push.tip and not push.is_tag else None


plugin.add_workers(try_merges, try_all)
plugin.after_push(after_push)
plugin.repeat(TryAllBranches(), lambda config: SWEEP_PERIOD)
plugin.wake_on(MergeTried)


@plugin.listen(Reopened, on=OPEN_PULL_REQUESTS)
async def catch_up(ctx: Context, event: Reopened) -> Effects:
    yield StartTask(TryMerges(ctx.repo, ctx.pull.base_ref), background=True)


@plugin.rule(on=OPEN_PULL_REQUESTS)
async def show(ctx: Context) -> Effects:
    """Until this head has been tried on this branch, the label stays as it is."""
    head, base = ctx.pull.head_sha, ctx.pull.base_ref
    trial = next((each for each in await ctx.records(Trial) if (each.head_sha, each.base_ref) == (head, base)), None)
    if not trial:
        yield StartTask(TryMerges(ctx.repo, base), background=True)
    elif trial.conflicts is not None:
        async for effect in gate.update(ctx, failing=trial.conflicts):
            yield effect
        advice = f"This pull request conflicts with {code(base)}. Rebase it onto that branch, and force-push."
        yield SetComment(NAME, advice if trial.conflicts else None)
