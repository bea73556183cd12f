"""Reads the lists of generated files from the base branch, so that a pull request cannot exempt its own."""

import asyncio
from functools import partial

import structlog

from prowbot.api import Context, facts
from prowbot.engine.plugin.facts import read_blob
from prowbot.github import EntryKind, Tree
from prowbot.plugins.checks.size.generated import Generated, path_lists_in

MAX_FILE_BYTES = 1 << 20
MAX_PATH_LISTS = 20

log = structlog.get_logger()


async def generated_on_base(ctx: Context) -> Generated:
    if not (tip := await facts.fresh_base_tip(ctx)):
        return Generated()
    read = partial(_read, ctx, tip)
    gitattributes, generated_files = await asyncio.gather(read(".gitattributes"), read(".generated_files"))
    path_lists = await asyncio.gather(*map(read, path_lists_in(generated_files)[:MAX_PATH_LISTS]))
    return await asyncio.to_thread(Generated.parse, gitattributes, generated_files, "\n".join(path_lists))


async def _read(ctx: Context, sha: str, path: str) -> str:
    """A file below a commit or a tree. Empty if there is none."""
    name, _, below = path.removeprefix("./").partition("/")
    listing = partial(ctx.github.contents.tree, sha, recursive=False)
    tree = await ctx.cache.fixed(f"directory {ctx.repo} {sha}", Tree, listing)
    kind = EntryKind.DIRECTORY if below else EntryKind.FILE
    entry = next((entry for entry in tree.entries if entry.path == name and entry.kind is kind), None)

    if entry is None:
        return ""
    if below:
        return await _read(ctx, entry.sha, below)
    if entry.size > MAX_FILE_BYTES:
        log.warning("a list of generated files is too large to read", file=name, limit=MAX_FILE_BYTES)
        return ""
    return (await read_blob(ctx, entry.sha)).decode("utf-8-sig", errors="replace")
