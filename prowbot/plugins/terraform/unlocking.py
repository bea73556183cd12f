"""The ends of a lock: a command, an admin, a merge or a close. None frees one whose apply is running."""

from dataclasses import dataclass, replace

from prowbot.api import (
    OPEN_PULL_REQUESTS,
    PULL_REQUESTS,
    Closed,
    Context,
    Effects,
    Event,
    Refuse,
    Reply,
    Save,
    StartTask,
    State,
    author,
    facts,
    permission,
)
from prowbot.model.markdown import code, listing
from prowbot.plugins.terraform.declaration import plugin
from prowbot.plugins.terraform.locks import SettleLocks
from prowbot.plugins.terraform.records import NEVER, Stage, Stand, stands_of


@dataclass(frozen=True, slots=True)
class LockReleased(Event, tag="terraform.lock_released"):
    claim: str
    by: str


@permission("people with write access")
async def writers(ctx: Context) -> bool:
    return await facts.can_write(ctx, ctx.actor)


@plugin.command("/terraform unlock", aliases=("/atlantis unlock",), on=OPEN_PULL_REQUESTS, allow=author | writers)
async def unlock(ctx: Context) -> Effects:
    """Delete this pull request's plans, and give up its locks and its places in their queues."""
    claimed = [stand for stand in await stands_of(ctx) if stand.claim]
    for stand in claimed:
        if stand.stage is not Stage.APPLYING:
            yield Save(_unlocked(stand, ctx.actor))
    if applied := [stand.title for stand in claimed if stand.applied_sha and stand.stage is not Stage.APPLYING]:
        yield Reply(
            f"the lock is gone, but what was applied to {listing(applied)} is not merged, so another pull request can "
            "now undo it. To take the lock again, comment `/terraform plan`."
        )
    if applying := [stand.title for stand in claimed if stand.stage is Stage.APPLYING]:
        yield Refuse(f"the lock on {listing(applying)} stays, because its apply is still running.")
    if claimed:
        yield StartTask(SettleLocks(ctx.repo))
    else:
        yield Refuse("this pull request has no lock. If another has it, comment `/terraform unlock` there.")


@plugin.listen(LockReleased, on=PULL_REQUESTS)
async def on_release(ctx: Context, release: LockReleased) -> Effects:
    for stand in await stands_of(ctx):
        if stand.claim == release.claim and stand.stage is not Stage.APPLYING:
            yield Save(_unlocked(stand, release.by))
            text = f"the lock on {stand.title} was released by {code(release.by)}, and any plan went with it."
            yield Reply(f"{text} `/terraform plan` asks for it again.", to=ctx.item.author)
    yield StartTask(SettleLocks(ctx.repo))


@plugin.rule(on=PULL_REQUESTS)
async def free_when_closed(ctx: Context) -> Effects:
    if ctx.item.state is State.OPEN:
        return
    for stand in await stands_of(ctx):
        if stand.claim and stand.stage is not Stage.APPLYING:
            deleted = "lock and plan" if stand.stage is Stage.PLANNED else "lock" if stand.has_lock else ""
            is_unfinished = stand.stage in (Stage.WAITING, Stage.PLANNING)
            stand = stand.without_plan() if is_unfinished else stand
            yield Save(replace(stand.without_claim(), revision=NEVER, deleted=deleted))
            yield StartTask(SettleLocks(ctx.repo))


@plugin.listen(Closed, on=PULL_REQUESTS)
async def warn_of_unmerged_applies(ctx: Context, event: Closed) -> Effects:
    if not (applied := [stand.title for stand in await stands_of(ctx) if stand.applied_sha]):
        return
    text = (
        f"this was closed without merging, after an apply of {listing(applied)}. "
        f"Closing undoes nothing, so the resources may differ from {code(ctx.pull.base_ref)}. "
        "To keep the change, reopen and merge this. To undo it, reopen this, push a revert and apply that."
    )
    yield Reply(text, to=ctx.item.author)


def _unlocked(stand: Stand, by: str) -> Stand:
    """What an apply did stays on show."""
    is_history = stand.stage in (Stage.APPLIED, Stage.APPLY_FAILED, Stage.UNKNOWN)
    return (stand if is_history else stand.without_plan(f"It was unlocked by {code(by)}.")).without_claim()
