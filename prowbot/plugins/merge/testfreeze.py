"""Tells the author of a new pull request to the default branch that a release is in code freeze, or in test freeze.

Code freeze lasts while the branch's merge queries all ask for a milestone, such as `v1.4`. Test freeze is the part of
that time in which the branch `release-1.4` exists and the tag `v1.4.0` does not.
"""

import re

from prowbot.api import (
    OPEN_PULL_REQUESTS,
    Context,
    Effects,
    Event,
    Opened,
    Plugin,
    Reopened,
    Retargeted,
    SetComment,
    facts,
    markdown,
    merge_policy,
)

_VERSION = re.compile(r"v?(\d+\.\d+)")

plugin = Plugin("testfreeze", __doc__)


@plugin.listen(Opened, Reopened, Retargeted, on=OPEN_PULL_REQUESTS)
async def announce_freeze(ctx: Context, event: Event) -> Effects:
    milestones = merge_policy(ctx).milestones
    is_frozen = bool(milestones) and ctx.pull.base_ref == await facts.default_branch(ctx)
    yield SetComment("freeze", await _describe_freeze(ctx, milestones) if is_frozen else None)


async def _describe_freeze(ctx: Context, milestones: tuple[str, ...]) -> str:
    base = markdown.code(ctx.pull.base_ref)
    paragraphs = [
        f"As of {ctx.now:%Y-%m-%d}, {base} is in **code freeze**: only pull requests with the milestone "
        f"{markdown.code_listing(milestones, 'or')} merge. If this one has to be in that release, ask the release team "
        "to add the milestone. Otherwise it can merge when the freeze ends."
    ]
    for version in [match[1] for match in map(_VERSION.fullmatch, milestones) if match]:
        if await _has_ref(ctx, "heads", f"release-{version}") and not await _has_ref(ctx, "tags", f"v{version}.0"):
            paragraphs.append(
                f"It is also **test freeze**: `release-{version}` exists, and `v{version}.0` is not tagged yet. "
                f"Whatever merges into {base} now can be fast-forwarded into that release."
            )
    return "\n\n".join(paragraphs)


async def _has_ref(ctx: Context, kind: str, name: str) -> bool:
    """Say whether a branch or tag exists. A list is used since its 304 is free, while each 404 costs a request."""
    listed = await ctx.github.get("/repos/{owner}/{repo}/git/matching-refs/{kind}/{name}", kind=kind, name=name)
    return any(each["ref"] == f"refs/{kind}/{name}" for each in listed)
