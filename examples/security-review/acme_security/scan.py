"""Looks for private keys in a pull request. Git is slow, so a worker does it."""

from dataclasses import dataclass

from acme_security.options import is_sensitive
from prowbot.api import (
    OPEN_PULL_REQUESTS,
    Context,
    Effects,
    Emit,
    Event,
    Handlers,
    ItemTask,
    Opened,
    Pushed,
    Refused,
    SetComment,
    StartTask,
    TaskContext,
    WorkerPool,
    facts,
    markdown,
)

MAX_FILES = 300
MAX_BYTES = 20 << 20

handlers = Handlers()


@dataclass(frozen=True)
class Scan(ItemTask, tag="security.scan"):
    pool = WorkerPool("security", size=2)
    runs_in_shadow = True

    head_sha: str
    paths: tuple[str, ...]


@dataclass(frozen=True)
class Scanned(Event, tag="security.scanned"):
    head_sha: str
    warning: str | None


@handlers.listen(Opened, Pushed, on=OPEN_PULL_REQUESTS)
async def start_scan(ctx: Context, event: Event) -> Effects:
    if await is_sensitive(ctx):
        changes = await facts.changed_files(ctx)
        yield StartTask(Scan(ctx.item.ref, ctx.pull.head_sha, tuple(changes.paths)))
    else:
        yield SetComment("security", None)


@handlers.worker
async def scan(ctx: TaskContext, task: Scan) -> Effects:
    yield Emit(task.ref, Scanned(task.head_sha, await find_keys(ctx, task)))


@handlers.listen(Scanned, on=OPEN_PULL_REQUESTS)
async def report(ctx: Context, event: Scanned) -> Effects:
    if event.head_sha == ctx.pull.head_sha:  # otherwise a push has overtaken the scan
        yield SetComment("security", event.warning)


async def find_keys(ctx: TaskContext, task: Scan) -> str | None:
    """Return a warning for the reviewer, or None if the files have no private key."""
    async with ctx.mirror(task.repo) as mirror:
        await mirror.fetch_pull(task.ref.number)
        try:
            files = await mirror.read_files(task.head_sha, *task.paths, max_files=MAX_FILES, max_bytes=MAX_BYTES)
        except Refused:
            return "This change is too large to search for private keys."
    found = [markdown.code(path) for path, content in files.items() if b"PRIVATE KEY-----" in content]
    return f"These files seem to hold a private key: {', '.join(found)}." if found else None
