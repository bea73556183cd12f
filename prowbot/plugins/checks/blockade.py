"""Sets `do-not-merge/blocked-paths` on pull requests that change protected files, and says why they are protected."""

from prowbot.api import (
    OPEN_PULL_REQUESTS,
    BlockingLabel,
    Context,
    Effects,
    Options,
    Pattern,
    Plugin,
    Scopes,
    SetComment,
    Shared,
    entries_for,
    facts,
    markdown,
    names_repo,
    reads_all_files,
)


class Blockade(Options):
    repos: Scopes = ()
    """The orgs and repositories where the blockade applies."""
    branchregexp: Pattern | None = None
    """The base branches where the blockade applies. By default, all."""
    blockregexps: tuple[Pattern, ...] = ()
    """Patterns for the paths that are protected."""
    exceptionregexps: tuple[Pattern, ...] = ()
    """Patterns for the paths that are not protected, even if they match `blockregexps`."""
    explanation: str = "These files are protected."
    """What the author is told, as Markdown."""

    @property
    def scopes(self) -> tuple[str, ...]:
        return self.repos

    def applies(self, repo: str, branch: str) -> bool:
        on_branch = self.branchregexp is None or self.branchregexp.search(branch)
        return bool(self.blockregexps) and on_branch and names_repo(self.repos, repo)

    def protects(self, path: str) -> bool:
        blocked = any(pattern.search(path) for pattern in self.blockregexps)
        return blocked and not any(pattern.search(path) for pattern in self.exceptionregexps)


BLOCKADES = Shared("blockades", tuple[Blockade, ...])

plugin = Plugin("blockade", __doc__, options=[BLOCKADES])
reads_all_files(plugin)
LABEL = plugin.label(
    "do-not-merge/blocked-paths",
    color="e11d21",
    description="Changes files that are closed to changes.",
    blocks="It changes files that are closed.",
    remedy="Leave those files out.",
)
blocking_label = BlockingLabel(plugin, LABEL)


@plugin.rule(on=OPEN_PULL_REQUESTS)
async def update_label(ctx: Context) -> Effects:
    reasons = await _reasons(ctx)
    yield blocking_label.update(ctx, failing=bool(reasons))
    yield SetComment("blockade", _comment(reasons, await blocking_label.waived_by(ctx)) if reasons else None)


async def _reasons(ctx: Context) -> list[str]:
    entries = entries_for(ctx.options(BLOCKADES), ctx.repo)
    blockades = [each for each in entries if each.applies(ctx.repo, ctx.pull.base_ref)]
    if not blockades:
        return []
    changes = await facts.changed_files(ctx)
    paths = changes.paths
    reasons = [
        f"{markdown.code_listing(protected)}: {' '.join(blockade.explanation.split())}"
        for blockade in blockades
        if (protected := list(filter(blockade.protects, paths)))
    ]
    if not changes.complete:
        reasons.append("GitHub lists only some of the changed files, so the rest count as protected.")
    return reasons


def _comment(reasons: list[str], waived_by: str | None) -> str:
    listed = "\n".join(f"- {reason}" for reason in reasons)
    if waived_by:
        who = markdown.code(waived_by)
        return f"{who} has allowed these changes to protected files, until the next push.\n\n{listed}"
    return (
        f"This pull request changes protected files, which blocks its merge.\n\n{listed}\n\n"
        f"Take those changes out, or ask someone with write access to remove `{LABEL}`."
    )
