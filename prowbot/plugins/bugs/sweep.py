"""Checks the bugs of all open pull requests again, in batches. Only those with news hear of it."""

from dataclasses import replace
from datetime import timedelta
from functools import partial

from prowbot.api import Effects, Emit, ItemRef, TaskContext, names_repo
from prowbot.model.bugs import NoBug
from prowbot.plugins.bugs.case import Case, CaseRow, open_cases
from prowbot.plugins.bugs.lookup import connected, report_on, with_dependencies
from prowbot.plugins.bugs.options import RECHECKS, rules_for
from prowbot.plugins.bugs.rules import Report, Standing
from prowbot.plugins.bugs.tasks import BugRechecked, SweepBugs

PATIENCE = timedelta(hours=1)  # with an errand

_UNREAD = (Standing.MISSING, Standing.FORBIDDEN)


async def sweep(ctx: TaskContext, task: SweepBugs) -> Effects:
    idle = await ctx.query(partial(open_cases, overdue=ctx.services.clock.now() - PATIENCE))
    cases = {ref: case for ref, case in idle.items() if _is_due(ctx, ref, case)}
    if not cases:
        return
    tracker = connected(ctx.services.tracker)
    found = await tracker.bugs(sorted({case.bug for case in cases.values() if case.bug}))

    # A batch does not say why a bug is absent. Ask only about those that have just gone.
    for case in cases.values():
        if case.bug and found[case.bug] is NoBug.UNSEEN and not (case.report and case.report.standing in _UNREAD):
            found[case.bug] = await tracker.bug(case.bug)
    bugs = await with_dependencies(tracker, found)

    changed_by_rules = 0
    for ref, case in cases.items():
        if not case.bug or bugs[case.bug] is NoBug.UNSEEN:
            continue
        digest = rules_for(ctx.config, ref.repo, case.base_ref).digest
        report = report_on(case.bug, bugs, ctx.config, ref.repo, case.base_ref)
        if _is_changed_by_rules(case, report, digest):
            changed_by_rules += 1
            if changed_by_rules > ctx.config.options(RECHECKS, ref.repo).max_changed_by_rules:
                continue
        if (report, digest) != (case.report, case.rules_digest) or case.pending or case.trouble:
            yield Emit(ref, BugRechecked(serial=case.serial, report=report, rules_digest=digest))


async def recheck(ctx: TaskContext, ref: ItemRef) -> BugRechecked | None:
    """Check one pull request's bug now. Return None if its verdict was set by hand or is kept through new rules."""
    case = next((row.case for row in await ctx.records(CaseRow, ref)), None)
    if not (case and case.bug and _is_due(ctx, ref, case)) or case.ruling:
        return None
    tracker = connected(ctx.services.tracker)
    bugs = await with_dependencies(tracker, {case.bug: await tracker.bug(case.bug)})
    report = report_on(case.bug, bugs, ctx.config, ref.repo, case.base_ref)
    digest = rules_for(ctx.config, ref.repo, case.base_ref).digest
    return BugRechecked(serial=case.serial, report=report, rules_digest=digest)


def _is_changed_by_rules(case: Case, report: Report, digest: str) -> bool:
    """A new branch also changes which others a bug would be valid for."""
    if case.report is None or report == case.report:
        return False
    return digest != case.rules_digest or replace(report, valid_for=case.report.valid_for) == case.report


def _is_due(ctx: TaskContext, ref: ItemRef, case: Case) -> bool:
    if "bugzilla" not in ctx.config.plugins_for(ref.repo):
        return False
    rules_changed = case.rules_digest not in ("", rules_for(ctx.config, ref.repo, case.base_ref).digest)
    return not (rules_changed and names_repo(ctx.config.options(RECHECKS, ref.repo).keep_verdicts, ref.repo))
