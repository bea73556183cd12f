"""Shows the `EasyCLA` status of a pull request's head as `cncf-cla: yes` or `cncf-cla: no`."""

from dataclasses import dataclass
from functools import partial

from prowbot.api import (
    OPEN_PULL_REQUESTS,
    PULL_REQUESTS,
    READ_LAG,
    AdoptionHistory,
    Context,
    Effects,
    Emit,
    Event,
    Opened,
    Plugin,
    Pushed,
    Reopened,
    Reply,
    SetLabel,
    SetTimer,
    StatusSet,
    anyone,
    facts,
)

CONTEXT = "EasyCLA"

_SIGNED = {"success": True, "failure": False, "error": False}

plugin = Plugin("cla", __doc__)
YES = plugin.label(
    "cncf-cla: yes",
    color="bfe5bf",
    description="The contributor agreement is signed.",
    if_missing="The CLA is not known to be signed.",
    remedy="Sign it.",
    command="/check-cla",
)
NO = plugin.label(
    "cncf-cla: no",
    color="e11d21",
    description="The contributor agreement is not signed.",
    blocks="The CLA is not signed.",
    remedy="Sign it, then have it checked.",
    command="/check-cla",
)


@dataclass(frozen=True, slots=True)
class ClaHeadRecorded(Event, tag="cla.cla_head_recorded"):
    """Read the status again. The head is stored by now, so any later status webhook finds this pull request."""


@plugin.command("/check-cla", on=OPEN_PULL_REQUESTS, allow=anyone, needs=[facts.fresh_pull])
async def check(ctx: Context) -> Effects:
    """Read the `EasyCLA` status again, and set the label by it."""
    if await _read_again(ctx) is None:
        yield Reply(f"`{CONTEXT}` has no result for {ctx.pull.head_sha[:12]} yet. To ask it again, comment `/easycla`.")


@plugin.listen(Pushed, on=PULL_REQUESTS)
async def withdraw(ctx: Context, event: Pushed) -> Effects:
    """Remove the label at once, even during an outage. The rule puts it back if the new head has passed."""
    yield SetLabel(YES, False, because="there are new commits")


@plugin.listen(Opened, Reopened, Pushed, on=OPEN_PULL_REQUESTS)
async def catch_up(ctx: Context, event: Event) -> Effects:
    """Read the status again later. Its webhook finds no pull request if it arrives before the new head is stored."""
    yield Emit(ctx.item.ref, ClaHeadRecorded())


def _may_change_the_result(ctx: Context, event: Event) -> bool:
    return not isinstance(event, StatusSet) or event.context.lower() == CONTEXT.lower()


@plugin.listen(StatusSet, ClaHeadRecorded, on=OPEN_PULL_REQUESTS, when=_may_change_the_result)
async def refresh(ctx: Context, event: Event) -> Effects:
    """Read the status from GitHub, as webhooks come in any order. If it differs from the webhook, read again later."""
    signed = await _read_again(ctx)
    yield _labels(signed)
    if isinstance(event, StatusSet) and signed != _SIGNED.get(event.state):
        yield SetTimer(f"cla {ctx.item.ref}", ctx.now + READ_LAG, Emit(ctx.item.ref, ClaHeadRecorded()))


@plugin.rule(on=OPEN_PULL_REQUESTS)
async def update_label(ctx: Context) -> Effects:
    signed = await ctx.cache.recent(_key(ctx), bool | None, partial(_is_signed, ctx, ctx.pull.head_sha))
    yield _labels(signed)


@plugin.adopt(on=OPEN_PULL_REQUESTS)
async def adopt(ctx: Context, past: AdoptionHistory) -> Effects:
    if (added := past.added(YES)) and past.moved_after(added):
        yield SetLabel(YES, False, because="it was given for earlier commits")


def _labels(signed: bool | None) -> list[SetLabel]:
    if signed is None:
        return []
    because = f"{CONTEXT} has {'passed' if signed else 'failed'}"
    return [SetLabel(YES, signed, because=because), SetLabel(NO, not signed, because=because)]


async def _read_again(ctx: Context) -> bool | None:
    return await ctx.cache.fresh(_key(ctx), bool | None, partial(_is_signed, ctx, ctx.pull.head_sha))


def _key(ctx: Context) -> str:
    return f"cla {ctx.item.ref} {ctx.revision} {ctx.pull.head_sha}"


async def _is_signed(ctx: Context, sha: str) -> bool | None:
    """Say whether the status has passed, or return None while it has no result."""
    states = {status.context.lower(): status.state for status in await facts.statuses(ctx, sha)}
    return _SIGNED.get(states.get(CONTEXT.lower(), "pending"))
