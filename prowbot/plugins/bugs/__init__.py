"""Checks the bug in a title such as `Bug 123: …` against the base branch's rules, and updates the bug in Bugzilla."""

from collections.abc import Iterator
from dataclasses import replace

from prowbot.api import (
    OPEN_PULL_REQUESTS,
    PULL_REQUESTS,
    AdoptionHistory,
    Context,
    Effect,
    Effects,
    Item,
    LabeledByHand,
    Opened,
    Plugin,
    Pushed,
    Refuse,
    Save,
    SetComment,
    SetLabel,
    SetReviewer,
    SetTitle,
    State,
    TaskFailed,
    anyone,
    facts,
    is_app,
    render,
)
from prowbot.plugins.bugs import pages, workers
from prowbot.plugins.bugs.options import OPTIONS, RECHECKS, rules_for
from prowbot.plugins.bugs.rules import BugValidity, Report
from prowbot.plugins.bugs.tasks import BugCloned, BugHandled, BugRechecked, BugTask
from prowbot.plugins.bugs.titles import bug_in, with_bug
from prowbot.plugins.bugs.tracked_bug import (
    TRUST_LABELS,
    CheckCause,
    ManualVerdict,
    TrackedBug,
    TrackedBugRow,
    is_trusted,
    load_tracked_bug,
    start_task,
    sync_with_pull,
    with_trust,
)

plugin = Plugin("bugzilla", __doc__, options=[OPTIONS, RECHECKS], pages=pages.pages, parts=[workers.handlers])
VALID = plugin.label(
    "bugzilla/valid-bug",
    color="15dd18",
    description="The bug in the title meets this branch's rules.",
    if_missing="It names no valid bug.",
    remedy="Start the title with `Bug N:`, or mend the bug.",
    command="/bugzilla refresh",
    kind="bug",
)
INVALID = plugin.label(
    "bugzilla/invalid-bug",
    color="e11d21",
    description="The bug in the title breaks this branch's rules.",
    blocks="Its bug breaks this branch's rules.",
    remedy="Mend the bug, then have it checked.",
    command="/bugzilla refresh",
    kind="bug",
)

_BUG_LINK = "/show_bug.cgi?id="

_SEVERITY_COLORS = {"urgent": "b60205", "high": "eb6420", "medium": "fbca04", "low": "fef2c0", "unspecified": "d4d4d4"}
SEVERITY_LABELS = {
    name: plugin.label(f"bugzilla/severity-{name}", color=color, description=f"The bug's severity is {name}.")
    for name, color in _SEVERITY_COLORS.items()
}


@plugin.command("/bugzilla refresh", on=PULL_REQUESTS, allow=anyone)
async def refresh(ctx: Context) -> Effects:
    """Check the bug now. On a merged pull request, try again to move the bug to `state_after_merge`."""
    yield await _refresh(ctx)


@plugin.command("/bugzilla cc-qa", aliases=("/bugzilla assign-qa",), on=OPEN_PULL_REQUESTS, allow=anyone)
async def cc_qa(ctx: Context) -> Effects:
    """Check the bug now, and request a review from its QA contact."""
    yield await _refresh(ctx, cc_qa=True)


async def _refresh(ctx: Context, cc_qa: bool = False) -> list[Effect]:
    if ctx.item.state is State.CLOSED:
        return [Refuse("this pull request is closed, so its bug is left alone. Reopen it to have the bug checked.")]
    tracked, starts = await sync_with_pull(ctx, await load_tracked_bug(ctx))
    tracked = await with_trust(ctx, tracked)
    if tracked.bug and tracked.state is State.MERGED and not tracked.may_write:
        return [Refuse("the title named this bug only after the merge, so it is left alone. Move it in Bugzilla.")]

    # A stranger's refresh is passive, unless it replaces the pending first check, which must be able to move the bug.
    is_first = tracked.pending and not (tracked.report or tracked.advanced)
    why = CheckCause.CHANGE if is_first or await is_trusted(ctx, ctx.actor) else CheckCause.PASSIVE
    return [*starts, *_save_and_start(ctx, tracked, why, cc_qa)]


@plugin.rule(on=PULL_REQUESTS)
async def update_labels_and_comment(ctx: Context) -> Effects:
    """Start a Bugzilla task if the pull request has changed, and show the bug's verdict in labels and a comment."""
    old = await load_tracked_bug(ctx)
    if not (old or _needs_tracking(ctx, ctx.item)):
        return
    tracked, starts = await sync_with_pull(ctx, old)
    if tracked != old:
        yield [_save(ctx, tracked), *starts]
    if tracked.state is State.OPEN:
        yield _labels(tracked)
    if comment := _comment(ctx, tracked):
        yield comment


def _needs_tracking(ctx: Context, item: Item) -> bool:
    by_default = rules_for(ctx.config, ctx.repo, ctx.pull.base_ref).validate_by_default
    return by_default or bug_in(item.title) is not None or item.has_label(VALID)


def _labels(tracked: TrackedBug) -> Iterator[SetLabel]:
    """Yield the labels for a bug. Without a verdict, `valid-bug` is removed and `invalid-bug` is left as it is."""
    valid = tracked.ruling.valid if tracked.ruling else tracked.validity is BugValidity.VALID
    yield SetLabel(VALID, valid)
    if tracked.ruling or tracked.validity in (BugValidity.VALID, BugValidity.INVALID):
        yield SetLabel(INVALID, not valid)
    elif not tracked.bug:
        yield SetLabel(INVALID, False)

    if tracked.report or not tracked.bug:
        for severity, label in SEVERITY_LABELS.items():
            yield SetLabel(label, tracked.report is not None and tracked.report.severity == severity)


def _comment(ctx: Context, tracked: TrackedBug) -> SetComment | None:
    """Return the comment, or None to leave it unchanged, as while a task is running and has reported no problem."""
    has_content = tracked.report or tracked.trouble or tracked.done or tracked.remarks
    if tracked.quiet or (tracked.bug and not has_content) or (not tracked.bug and tracked.state is not State.OPEN):
        return None
    if tracked.pending and not tracked.trouble:
        return None
    tracker = ctx.tracker
    body = render(
        __name__,
        "comment.md",
        tracked=tracked,
        report=tracked.report,
        rules=rules_for(ctx.config, ctx.repo, tracked.base_ref),
        link=lambda bug: f"[{bug}]({tracker.url(bug)})" if tracker else bug,
    )
    return SetComment("bug", body)


@plugin.listen(BugHandled)
async def on_result(ctx: Context, result: BugHandled) -> Effects:
    """Save what a worker found and did in Bugzilla."""
    if not (tracked := await _load_if_current(ctx, result.serial)):
        return
    done = result.done if tracked.state is State.CLOSED else tuple(dict.fromkeys(tracked.done + result.done))
    tracked = replace(tracked, pending=False, trouble=None, done=done, finished=tracked.finished or result.finished)
    if result.report:
        advanced, qa_sought = tracked.advanced or result.advanced, tracked.qa_sought or result.qa_sought
        tracked = _with_report(tracked, result.report, result.rules_digest)
        tracked = replace(tracked, rested_in=result.state, advanced=advanced, qa_sought=qa_sought)
    yield _save(ctx, replace(tracked, remarks=result.remarks))
    if result.qa_login and result.qa_login != ctx.item.author:
        yield SetReviewer(result.qa_login, because="the bug's QA contact")


@plugin.listen(BugRechecked, on=OPEN_PULL_REQUESTS)
async def on_recheck(ctx: Context, result: BugRechecked) -> Effects:
    """Save the verdict of a periodic recheck. If the bug has become valid, start a task to link and move it."""
    if not (old := await _load_if_current(ctx, result.serial)):
        return
    tracked = replace(_with_report(old, result.report, result.rules_digest), pending=False, trouble=None)
    yield _save(ctx, tracked)
    if result.report.standing is BugValidity.VALID and tracked.may_write and not (tracked.advanced or old.pending):
        yield _save_and_start(ctx, tracked, CheckCause.TIMER)


@plugin.listen(BugCloned)
async def on_clone(ctx: Context, result: BugCloned) -> Effects:
    """Put the clone of a backport's bug in the title, and have the clone checked."""
    if not (tracked := await _load_if_current(ctx, result.serial)):
        return
    tracked = replace(tracked, backport_settled=True, done=(result.remark,) if result.remark else ())
    if result.clone:
        yield SetTitle(with_bug(ctx.item.title, result.clone), because=f"bug {tracked.bug} was cloned for this branch")
        done = (f"It is the clone of bug {tracked.bug} for this branch.",)
        tracked = replace(tracked, bug=result.clone, report=None, ruling=None, qa_sought=False, done=done)
    yield _save_and_start(ctx, tracked, CheckCause.CHANGE)


@plugin.listen(TaskFailed, when=lambda _, event: isinstance(event.task, BugTask))
async def on_task_failed(ctx: Context, event: TaskFailed) -> Effects:
    assert isinstance(event.task, BugTask)
    tracked = await _load_if_current(ctx, event.task.serial)
    if tracked and tracked.pending:
        yield _save(ctx, replace(tracked, trouble=event.cause, pending=not event.given_up))


@plugin.listen(Opened, on=OPEN_PULL_REQUESTS)
async def on_late_opening(ctx: Context, event: Opened) -> Effects:
    """Check the bug if `opened` arrives late. An earlier webhook caused an adoption, and adoption starts no check."""
    if (tracked := await load_tracked_bug(ctx)) and tracked.quiet:
        yield _save_and_start(ctx, replace(tracked, backport_settled=False), CheckCause.CHANGE)


@plugin.listen(Pushed, on=OPEN_PULL_REQUESTS)
async def on_push(ctx: Context, event: Pushed) -> Effects:
    """Check the bug again if the branch's rules have changed since its verdict."""
    tracked = await load_tracked_bug(ctx)
    if tracked and tracked.report and tracked.has_outdated_rules(ctx.config, ctx.repo):
        yield _save_and_start(ctx, replace(tracked, report=None), CheckCause.PASSIVE)


@plugin.listen(LabeledByHand, on=OPEN_PULL_REQUESTS, when=lambda _, event: event.label.lower() in (VALID, INVALID))
async def on_label(ctx: Context, event: LabeledByHand) -> Effects:
    """Record or withdraw a verdict that a person gives by label."""
    tracked = await load_tracked_bug(ctx) or TrackedBug(bug=None, base_ref=ctx.pull.base_ref)
    valid = event.label.lower() == VALID
    if is_app(ctx.actor) and valid:
        return
    if not event.added:
        if tracked.ruling and tracked.ruling.valid == valid:
            yield _save(ctx, replace(tracked, ruling=None))
    elif valid and not await facts.can_write(ctx, ctx.actor):
        yield Refuse(f"setting `{VALID}` by hand counts only for people with write access.")
    else:
        yield _save(ctx, replace(tracked, ruling=ManualVerdict(valid, ctx.actor), quiet=False))


@plugin.adopt(on=PULL_REQUESTS)
async def adopt(ctx: Context, past: AdoptionHistory) -> Effects:
    if _needs_tracking(ctx, past.item):
        yield _save(ctx, await _restore(ctx, past))


async def _restore(ctx: Context, past: AdoptionHistory) -> TrackedBug:
    """Restore a pull request's tracked bug from its history. Its labels give the verdict until the next recheck."""
    item, bug = past.item, bug_in(past.item.title)
    assert item.pull
    has_trust_label = item.state is State.MERGED or any(map(item.has_label, TRUST_LABELS))
    tracked = TrackedBug(bug=bug, base_ref=item.pull.base_ref, state=item.state, backport_settled=True, quiet=True)
    tracked = await with_trust(ctx, replace(tracked, may_write=has_trust_label, finished=item.state is State.MERGED))
    if not (item.has_label(VALID) or item.has_label(INVALID)):
        return tracked

    valid = not item.has_label(INVALID)
    tracked = replace(tracked, ruling=await _find_manual_verdict(ctx, past, valid))
    if not bug:
        return tracked
    severity = next((name for name, label in SEVERITY_LABELS.items() if item.has_label(label)), None)
    report = Report(bug=bug, standing=BugValidity.VALID if valid else BugValidity.INVALID, severity=severity)
    return replace(tracked, report=report, advanced=valid, qa_sought=True)


async def _find_manual_verdict(ctx: Context, past: AdoptionHistory, valid: bool) -> ManualVerdict | None:
    """Return the verdict that a person set by label, if any.

    A label that Prow set does not count. Prow's account is recognised by the Bugzilla links in its comments.
    """
    added = past.added(VALID if valid else INVALID)
    if not added or not (login := added.actor) or login in past.bots or is_app(login):
        return None
    if any(text.author == login and _BUG_LINK in text.body for text in past.history.texts):
        return None
    return ManualVerdict(valid, login) if not valid or await facts.can_write(ctx, login) else None


def _save_and_start(ctx: Context, tracked: TrackedBug, why: CheckCause, cc_qa: bool = False) -> list[Effect]:
    tracked, starts = start_task(ctx, tracked, why, cc_qa)
    return [_save(ctx, tracked), *starts]


async def _load_if_current(ctx: Context, serial: int) -> TrackedBug | None:
    """Return the tracked bug, unless a newer task has started or the title's bug or the base has changed."""
    tracked = await load_tracked_bug(ctx)
    current = (serial, bug_in(ctx.item.title), ctx.pull.base_ref)
    return tracked if tracked and (tracked.serial, tracked.bug, tracked.base_ref) == current else None


def _with_report(tracked: TrackedBug, report: Report, rules_digest: str) -> TrackedBug:
    if tracked.validity is not report.standing:
        tracked = replace(tracked, quiet=False, remarks=())
    return replace(tracked, report=report, rules_digest=rules_digest)


def _save(ctx: Context, tracked: TrackedBug) -> Save:
    return Save(TrackedBugRow.of(tracked, ctx.now))
