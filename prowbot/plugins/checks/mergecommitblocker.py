"""Sets `do-not-merge/contains-merge-commits` on pull requests that have a merge commit."""

from prowbot.api import OPEN_PULL_REQUESTS, BlockingLabel, Context, Effects, Plugin, SetComment, markdown
from prowbot.plugins.shared.commit_list import TOO_MANY, Commit, bullets, commit_list

plugin = Plugin("mergecommitblocker", __doc__)
LABEL = plugin.label(
    "do-not-merge/contains-merge-commits",
    color="e11d21",
    description="Has a merge commit. Rebase it.",
    blocks="It has a merge commit.",
    remedy="Rebase it and push.",
)
blocking_label = BlockingLabel(plugin, LABEL)


@plugin.rule(on=OPEN_PULL_REQUESTS)
async def update_label(ctx: Context) -> Effects:
    if not (listed := await commit_list(ctx)):
        return
    merges = [commit for commit in listed.commits if commit.is_merge]
    failing = bool(merges) or not listed.complete
    yield blocking_label.update(ctx, failing)
    is_blocked = failing and not await blocking_label.waived_by(ctx)
    yield SetComment("merge-commits", _comment(merges, ctx.pull.base_ref) if is_blocked else None)


def _comment(merges: list[Commit], base: str) -> str:
    cause = f"It has merge commits:\n\n{bullets(merges)}" if merges else TOO_MANY
    remedy = f"Rebase it onto {markdown.code(base)}" if merges else "Squash some commits"
    return (
        f"This pull request cannot merge yet. {cause}\n\n"
        f"{remedy} and force-push, or ask someone with write access to remove `{LABEL}`."
    )
