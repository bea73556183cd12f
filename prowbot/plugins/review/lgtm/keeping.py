"""The three options under which an lgtm outlasts a push."""

from functools import partial

from prowbot.api import Context, facts
from prowbot.plugins.review.entries import Cause, Entry
from prowbot.plugins.review.fingerprint import fingerprint
from prowbot.plugins.review.lgtm.options import OPTIONS
from prowbot.plugins.review.options import REVIEW


async def reason_to_keep(ctx: Context, entry: Entry) -> Cause | None:
    if await author_is_trusted(ctx):
        return Cause.TRUSTED_AUTHOR
    tree = await tree_if_stored(ctx)
    if tree and entry.head_sha and tree == await tree_of(ctx, entry.head_sha):
        return Cause.SAME_TREE
    if entry.fingerprint and entry.fingerprint == await diff_if_kept(ctx):
        return Cause.SAME_DIFF
    return None


async def author_is_trusted(ctx: Context) -> bool:
    name = ctx.options(OPTIONS).trusted_team_for_sticky_lgtm
    team = await ctx.github.people.team_slug(name) if name else None
    return team is not None and await facts.in_team(ctx, team, ctx.item.author)


async def tree_if_stored(ctx: Context) -> str | None:
    return await tree_of(ctx, ctx.pull.head_sha) if ctx.options(OPTIONS).store_tree_hash else None


async def tree_of(ctx: Context, commit: str) -> str:
    return await ctx.cache.fixed(f"tree {ctx.repo} {commit}", str, partial(ctx.github.contents.tree_of, commit))


def tree_comment(tree: str) -> str:
    return f"LGTM label has been added.  <details>Git tree hash: {tree}</details>"


async def diff_if_kept(ctx: Context) -> str | None:
    return await fingerprint(ctx) if ctx.options(REVIEW).keep_lgtm_on_same_diff else None
