"""Checks the bugs of all open pull requests again, in batches. Only those with news hear of it."""

from dataclasses import replace
from datetime import timedelta
from functools import partial

from prowbot.api import Effects, Emit, ItemRef, TaskContext, names_repo
from prowbot.model.bugs import NoBug
from prowbot.plugins.bugs.case import TrackedBug, TrackedBugRow, load_idle_bugs
from prowbot.plugins.bugs.lookup import report_on, require_tracker, with_dependencies
from prowbot.plugins.bugs.options import RECHECKS, rules_for
from prowbot.plugins.bugs.rules import BugValidity, Report
from prowbot.plugins.bugs.tasks import BugRechecked, SweepBugs

TASK_TIMEOUT = timedelta(hours=1)  # with an errand

_UNREAD = (BugValidity.MISSING, BugValidity.FORBIDDEN)


async def sweep(ctx: TaskContext, task: SweepBugs) -> Effects:
    idle = await ctx.query(partial(load_idle_bugs, overdue=ctx.services.clock.now() - TASK_TIMEOUT))
    tracked_bugs = {ref: tracked for ref, tracked in idle.items() if _is_due(ctx, ref, tracked)}
    if not tracked_bugs:
        return
    tracker = require_tracker(ctx.services.tracker)
    found = await tracker.bugs(sorted({tracked.bug for tracked in tracked_bugs.values() if tracked.bug}))

    # A batch does not say why a bug is absent. Ask only about those that have just gone.
    for tracked in tracked_bugs.values():
        if (
            tracked.bug
            and found[tracked.bug] is NoBug.UNSEEN
            and not (tracked.report and tracked.report.standing in _UNREAD)
        ):
            found[tracked.bug] = await tracker.bug(tracked.bug)
    bugs = await with_dependencies(tracker, found)

    changed_by_rules = 0
    for ref, tracked in tracked_bugs.items():
        if not tracked.bug or bugs[tracked.bug] is NoBug.UNSEEN:
            continue
        digest = rules_for(ctx.config, ref.repo, tracked.base_ref).digest
        report = report_on(tracked.bug, bugs, ctx.config, ref.repo, tracked.base_ref)
        if _is_changed_by_rules(tracked, report, digest):
            changed_by_rules += 1
            if changed_by_rules > ctx.config.options(RECHECKS, ref.repo).max_changed_by_rules:
                continue
        if (report, digest) != (tracked.report, tracked.rules_digest) or tracked.pending or tracked.trouble:
            yield Emit(ref, BugRechecked(serial=tracked.serial, report=report, rules_digest=digest))


async def recheck(ctx: TaskContext, ref: ItemRef) -> BugRechecked | None:
    """Check one pull request's bug now. Return None if its verdict was set by hand or is kept through new rules."""
    tracked = next((row.tracked for row in await ctx.records(TrackedBugRow, ref)), None)
    if not (tracked and tracked.bug and _is_due(ctx, ref, tracked)) or tracked.ruling:
        return None
    tracker = require_tracker(ctx.services.tracker)
    bugs = await with_dependencies(tracker, {tracked.bug: await tracker.bug(tracked.bug)})
    report = report_on(tracked.bug, bugs, ctx.config, ref.repo, tracked.base_ref)
    digest = rules_for(ctx.config, ref.repo, tracked.base_ref).digest
    return BugRechecked(serial=tracked.serial, report=report, rules_digest=digest)


def _is_changed_by_rules(tracked: TrackedBug, report: Report, digest: str) -> bool:
    """A new branch also changes which others a bug would be valid for."""
    if tracked.report is None or report == tracked.report:
        return False
    return digest != tracked.rules_digest or replace(report, valid_for=tracked.report.valid_for) == tracked.report


def _is_due(ctx: TaskContext, ref: ItemRef, tracked: TrackedBug) -> bool:
    if "bugzilla" not in ctx.config.plugins_for(ref.repo):
        return False
    rules_changed = tracked.rules_digest not in ("", rules_for(ctx.config, ref.repo, tracked.base_ref).digest)
    return not (rules_changed and names_repo(ctx.config.options(RECHECKS, ref.repo).keep_verdicts, ref.repo))
