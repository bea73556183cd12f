"""Reads a pull request's files from git when GitHub cuts the list short, or can give none."""

from dataclasses import dataclass
from functools import partial

import structlog

from prowbot.api import (
    OPEN_PULL_REQUESTS,
    ChangedFile,
    Context,
    Effects,
    Emit,
    Event,
    Gone,
    ItemTask,
    NotYet,
    Plugin,
    Refused,
    StartTask,
    TaskContext,
    facts,
)
from prowbot.engine.state.item_state import load_state
from prowbot.plugins.shared.mirroring import GIT, open_mirror
from prowbot.queue.tasks import raise_if_temporary

MAX_FILES = 100_000

log = structlog.get_logger()


@dataclass(frozen=True, slots=True, kw_only=True)
class ListFiles(ItemTask, tag="files.list_files"):
    key: str
    head_sha: str
    base_ref: str

    pool = GIT
    runs_in_shadow = True

    @property
    def lane(self) -> str:
        return f"{self.ref} files"


@dataclass(frozen=True, slots=True)
class FilesListed(Event, tag="files.files_listed"):
    """`facts.changed_files` may be complete now."""


async def complete_list(ctx: Context) -> Effects:
    """For a rule. Until the list has come, whatever depends on it stays blocked."""
    key = facts.whole_list_key(ctx)
    if not (await facts.changed_files(ctx)).complete and await ctx.cache.kept(key, facts.Files) is None:
        yield StartTask(ListFiles(ref=ctx.item.ref, key=key, head_sha=ctx.pull.head_sha, base_ref=ctx.pull.base_ref))


def reads_all_files(plugin: Plugin) -> None:
    """Makes the plugin's rules run again with the whole list. Its listeners must name `FilesListed` themselves."""
    plugin.add_workers(list_files)
    plugin.rule(on=OPEN_PULL_REQUESTS)(complete_list)
    plugin.wake_on(FilesListed)


async def list_files(ctx: TaskContext, task: ListFiles) -> Effects:
    async def from_git() -> tuple[ChangedFile, ...]:
        """Empty where git cannot help either."""
        async with open_mirror(ctx, task.ref.repo) as mirror:
            await mirror.fetch_ahead(task.ref.number, task.base_ref)
            base = await mirror.fetch_branch(task.base_ref)
            await mirror.fetch_pull(task.ref.number)
            if not base:
                return ()
            files = await mirror.changed_files(base, task.head_sha)
        return files if len(files) <= MAX_FILES else ()

    try:
        await ctx.services.cache.fixed(task.key, facts.Files, from_git)
    except Refused as refusal:
        if isinstance(refusal, Gone) and await _is_still_head(ctx, task):  # a commit may come after its webhook
            raise_if_temporary(NotYet(str(refusal), refusal.status), ctx.claimed)
        # It stays blocked, and its next event tries again.
        log.warning("git cannot list the changed files", item=str(task.ref), cause=str(refusal))
    else:
        yield Emit(task.ref, FilesListed())


async def _is_still_head(ctx: TaskContext, task: ListFiles) -> bool:
    state = await ctx.services.database.read(partial(load_state, ref=task.ref), indexed=True)
    pull = state.snapshot.item.pull if state else None
    return pull is not None and pull.head_sha == task.head_sha
