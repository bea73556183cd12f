"""Tells whether a part of a pull request's diff is the same to the byte as it was."""

import hashlib
import json
from collections.abc import Callable
from functools import partial

from prowbot.engine import facts
from prowbot.engine.context import Context
from prowbot.model.items import ChangedFile
from prowbot.plugins.review.options import REVIEW


async def head_of_diff(ctx: Context) -> None:
    """As a need. GitHub shows only the newest head's diff, which may be a push ahead of the webhook."""
    options = ctx.options(REVIEW)
    if options.keep_lgtm_on_same_diff or options.withdraw_approval_on_change:
        await facts.fresh_pull(ctx)


async def fingerprint(ctx: Context, includes: Callable[[str], bool] = lambda path: True) -> str | None:
    """Of the files with a path that `includes` accepts. None where GitHub shows too little to be sure."""
    changes = await facts.changed_files(ctx)
    if not changes.complete:
        return None
    key = f"modes {ctx.item.ref} {ctx.revision} {ctx.pull.head_sha}"
    modes = await ctx.cache.fixed(key, dict[str, str] | None, partial(_modes, ctx, changes.files))
    if modes is None:
        return None

    files = [file for file in changes.files if includes(file.path) or includes(file.previous_path or file.path)]
    # GitHub shows no diff of a binary or a very large file, so its content has to stand for it.
    parts = sorted(
        [file.path, file.previous_path or "", file.status, modes[file.path], file.patch_digest or file.blob or ""]
        for file in files
    )
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


async def _modes(ctx: Context, files: tuple[ChangedFile, ...]) -> dict[str, str] | None:
    """The list of files says nothing of modes, nor of which commit it describes. The head's tree settles both."""
    tree = await ctx.github.contents.tree(ctx.pull.head_sha, recursive=True)
    entries = {entry.path: entry for entry in tree.entries}
    kept = [file for file in files if file.status != "removed"]
    if any(file.path not in entries or entries[file.path].sha != file.blob for file in kept):
        return None
    return {file.path: "" for file in files} | {file.path: entries[file.path].mode for file in kept}
