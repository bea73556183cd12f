"""A backport needs no note of its own where the pull requests that it picks have theirs."""

import hashlib
import re
from functools import partial

from prowbot.api import Context, Gone
from prowbot.plugins.backports.cherrypicker.texts import MAX_PARENTS
from prowbot.plugins.checks.release_note.verdict import ACTION_REQUIRED, NOTE

_PARENT = re.compile(r"Cherry pick of #([0-9]{1,9}) on release-[0-9]++\.[0-9]++\.")


async def parents_have_notes(ctx: Context) -> bool:
    """They are looked at again after a push, a change of base or an edit of the description."""
    parents = sorted({int(number) for number in _PARENT.findall(ctx.item.body)})
    if not 0 < len(parents) <= MAX_PARENTS:
        return False
    edition = hashlib.sha256(ctx.item.body.encode(errors="replace")).hexdigest()
    key = f"parents' notes {ctx.item.ref} {ctx.revision} {edition}"
    return await ctx.cache.fixed(key, bool, partial(_look, ctx, parents))


async def _look(ctx: Context, parents: list[int]) -> bool:
    if ctx.pull.base_ref == await ctx.github.branch_roles.default():
        return False
    for number in parents:
        if number == ctx.item.ref.number or not await _has_note(ctx, number):
            return False
    return True


async def _has_note(ctx: Context, number: int) -> bool:
    try:
        parent = await ctx.github.items.get(number)
    except Gone:  # moved to another repository, never there, or deleted
        return False
    return parent.has_label(NOTE) or parent.has_label(ACTION_REQUIRED)
