"""Keeps a tracked in step with its pull request, and sends the errand that each change calls for."""

from dataclasses import replace
from enum import Enum, auto

from prowbot.api import Context, StartTask, State, facts
from prowbot.plugins.bugs.case import TrackedBug, TrackedBugRow
from prowbot.plugins.bugs.options import rules_for
from prowbot.plugins.bugs.tasks import AdvanceMergedBug, BugTask, CloneBug, ReleaseBug, ValidateBug
from prowbot.plugins.bugs.titles import bug_in, parent_in

TRUST_LABELS = frozenset({"ok-to-test", "lgtm", "approved"})


class CheckCause(Enum):
    """Only `CHANGE` may take a bug from where a person has put it."""

    CHANGE = auto()  # of the pull request, or a trusted person's command
    PASSIVE = auto()  # a push, or a stranger's command
    TIMER = auto()


async def load_tracked_bug(ctx: Context) -> TrackedBug | None:
    return next((row.tracked for row in await ctx.records(TrackedBugRow)), None)


async def sync_with_pull(ctx: Context, old: TrackedBug | None) -> tuple[TrackedBug, list[StartTask]]:
    """The tracked as the pull request now stands."""
    bug, base, state = bug_in(ctx.item.title), ctx.pull.base_ref, ctx.item.state
    before = tracked = old or TrackedBug(bug=None, base_ref=base)
    trust_labels = frozenset(label for label in TRUST_LABELS if ctx.item.has_label(label))
    starts = []

    if bug != before.bug:
        if before.bug and before.may_write and before.state is State.OPEN:
            release = ReleaseBug(
                ref=ctx.item.ref, bug=before.bug, base_ref=before.base_ref, serial=before.serial, abandoned=False
            )
            starts.append(StartTask(release))
        # A review of the old title must not let a stranger move whichever bug they name next.
        tracked = TrackedBug(bug=bug, base_ref=base, serial=before.serial + 1, backport_settled=before.backport_settled)
        tracked = replace(tracked, stale_vouches=trust_labels, may_write=bug is not None and await _trusts_author(ctx))
    elif base != before.base_ref:
        tracked = replace(tracked, base_ref=base, report=None, ruling=None, remarks=(), advanced=False)

    if before.state is State.CLOSED and state is State.OPEN:
        tracked = replace(
            tracked, report=None, done=(), remarks=(), advanced=False
        )  # no sweep has kept its verdict true

    has_trust_label = state is State.OPEN and bool(trust_labels - tracked.stale_vouches)
    just_merged = state is State.MERGED and before.state is not State.MERGED and bug == before.bug
    tracked = replace(
        tracked,
        state=state,
        stale_vouches=tracked.stale_vouches & trust_labels,
        may_write=tracked.may_write or has_trust_label or just_merged,
    )
    if (tracked.bug, tracked.base_ref, tracked.state, tracked.may_write) == (
        before.bug,
        before.base_ref,
        before.state,
        before.may_write,
    ):
        return tracked, starts
    tracked, start = start_task(ctx, tracked, CheckCause.CHANGE)
    return tracked, starts + start


async def with_trust(ctx: Context, tracked: TrackedBug) -> TrackedBug:
    """Asks again, as the author may have joined since."""
    return tracked if tracked.may_write or not tracked.bug else replace(tracked, may_write=await _trusts_author(ctx))


def start_task(
    ctx: Context, tracked: TrackedBug, why: CheckCause, cc_qa: bool = False
) -> tuple[TrackedBug, list[StartTask]]:
    tracked = replace(tracked, serial=tracked.serial + 1, trouble=None, quiet=tracked.quiet and why is CheckCause.TIMER)
    task = _choose_task(ctx, tracked, why is not CheckCause.CHANGE, cc_qa)
    if isinstance(task, ValidateBug) and tracked.may_write:
        tracked = replace(tracked, backport_settled=True)  # so that a marker edited in later clones nothing
    return replace(tracked, pending=task is not None), [
        StartTask(task, background=why is CheckCause.TIMER)
    ] if task else []


def _choose_task(ctx: Context, tracked: TrackedBug, is_passive: bool, cc_qa: bool) -> BugTask | None:
    if not tracked.bug:
        return None
    ref, bug, base, serial = ctx.item.ref, tracked.bug, tracked.base_ref, tracked.serial
    rules = rules_for(ctx.config, ctx.repo, base)
    if tracked.state is State.MERGED:
        wanted = tracked.may_write and rules.state_after_merge is not None and not (is_passive and tracked.finished)
        return AdvanceMergedBug(ref=ref, bug=bug, base_ref=base, serial=serial) if wanted else None
    if tracked.state is State.CLOSED:
        wanted = tracked.may_write and rules.add_external_link
        return ReleaseBug(ref=ref, bug=bug, base_ref=base, serial=serial, abandoned=True) if wanted else None

    parent = parent_in(ctx.item.body)
    if parent and rules.enable_backporting and tracked.may_write and not tracked.backport_settled:
        return CloneBug(ref=ref, bug=bug, base_ref=base, serial=serial, parent=parent)
    may_act = tracked.may_write and not (is_passive and tracked.advanced)
    return ValidateBug(
        ref=ref,
        bug=bug,
        base_ref=base,
        serial=serial,
        link=may_act,
        move=may_act and (not is_passive or bool(tracked.rested_in and rules.valid_states)),
        move_only_from=tracked.rested_in if is_passive else None,
        seek_qa=cc_qa or not tracked.qa_sought,
        qa_asked_for=cc_qa,
    )


async def is_trusted(ctx: Context, login: str) -> bool:
    return ctx.is_ours(login) or await facts.is_collaborator(ctx, login) or await facts.is_member(ctx, login)


async def _trusts_author(ctx: Context) -> bool:
    return await is_trusted(ctx, ctx.item.author)
