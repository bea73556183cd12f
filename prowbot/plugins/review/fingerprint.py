"""Tells whether a part of a pull request's diff is the same to the byte as it was."""

import hashlib
import json
from collections.abc import Callable

from prowbot.api import ChangedFile, Context, facts
from prowbot.github import TreeEntry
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
    entries = await tree_entries(ctx, ctx.revision, ctx.pull.head_sha, changes.files)
    if entries is None:
        return None
    modes = {path: entry.mode for path, entry in entries.items()}

    files = [file for file in changes.files if includes(file.path) or includes(file.previous_path or file.path)]
    parts = sorted(
        [file.path, file.previous_path or "", file.status, modes.get(file.path, ""), content_of(file)] for file in files
    )
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def content_of(file: ChangedFile) -> str:
    """GitHub shows no diff of a binary or a very large file, so its content has to stand for it."""
    return file.patch_digest or file.blob or ""


async def tree_entries(ctx: Context, revision: int, head_sha: str, files: facts.Files) -> dict[str, TreeEntry] | None:
    """The head's tree entries for the changed files that it has. None if the list is not of that head.

    The list of files says nothing of modes, nor of which commit it describes. The tree settles both.
    """

    async def read() -> dict[str, TreeEntry] | None:
        tree = await ctx.github.contents.tree(head_sha, recursive=True)
        entries = {entry.path: entry for entry in tree.entries}
        kept = [file for file in files if file.status != "removed"]
        if any(file.path not in entries or entries[file.path].sha != file.blob for file in kept):
            return None
        return {file.path: entries[file.path] for file in kept}

    return await ctx.cache.fixed(f"entries {ctx.item.ref} {revision} {head_sha}", dict[str, TreeEntry] | None, read)
