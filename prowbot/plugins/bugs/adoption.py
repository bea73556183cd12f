"""Restores the tracked of a pull request that we first meet in mid-life. Its labels are the verdict until a sweep."""

from dataclasses import replace

from prowbot.api import AdoptionHistory, Context, State, facts, is_app
from prowbot.plugins.bugs.case import ManualVerdict, TrackedBug
from prowbot.plugins.bugs.following import TRUST_LABELS, with_trust
from prowbot.plugins.bugs.rules import BugValidity, Report
from prowbot.plugins.bugs.showing import INVALID, SEVERITY_LABELS, VALID
from prowbot.plugins.bugs.titles import bug_in

_BUG_LINK = "/show_bug.cgi?id="


async def adopted(ctx: Context, past: AdoptionHistory) -> TrackedBug:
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
    """Prow may have had an account of its own. It is told from a person by the link that it posts with a verdict."""
    added = past.added(VALID if valid else INVALID)
    if not added or not (login := added.actor) or login in past.bots or is_app(login):
        return None
    if any(text.author == login and _BUG_LINK in text.body for text in past.history.texts):
        return None
    return ManualVerdict(valid, login) if not valid or await facts.can_write(ctx, login) else None
