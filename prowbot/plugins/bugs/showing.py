"""The labels and the one comment that show a tracked."""

from collections.abc import Iterator

from prowbot.api import Context, SetComment, SetLabel, State, render
from prowbot.plugins.bugs.case import TrackedBug
from prowbot.plugins.bugs.options import rules_for
from prowbot.plugins.bugs.rules import BugValidity

VALID = "bugzilla/valid-bug"
INVALID = "bugzilla/invalid-bug"
SEVERITY_LABELS = {name: f"bugzilla/severity-{name}" for name in ("urgent", "high", "medium", "low", "unspecified")}


def _labels(tracked: TrackedBug) -> Iterator[SetLabel]:
    """While there is no verdict, nothing is valid, and what blocked goes on blocking."""
    standing = tracked.report.standing if tracked.report else None
    valid = tracked.ruling.valid if tracked.ruling else standing is BugValidity.VALID
    yield SetLabel(VALID, valid)
    if tracked.ruling or standing in (BugValidity.VALID, BugValidity.INVALID):
        yield SetLabel(INVALID, not valid)
    elif not tracked.bug:
        yield SetLabel(INVALID, False)

    if tracked.report or not tracked.bug:
        for severity, label in SEVERITY_LABELS.items():
            yield SetLabel(label, tracked.report is not None and tracked.report.severity == severity)


def _comment(ctx: Context, tracked: TrackedBug) -> SetComment | None:
    """None leaves it as it is: a result is usually a moment away, and one write is better than two."""
    has_content = tracked.report or tracked.trouble or tracked.done or tracked.remarks
    if tracked.quiet or (tracked.bug and not has_content) or (not tracked.bug and tracked.state is not State.OPEN):
        return None
    if tracked.pending and not tracked.trouble:
        return None
    tracker = ctx.tracker
    body = render(
        "prowbot.plugins.bugs",
        "comment.md",
        tracked=tracked,
        report=tracked.report,
        rules=rules_for(ctx.config, ctx.repo, tracked.base_ref),
        link=lambda bug: f"[{bug}]({tracker.url(bug)})" if tracker else bug,
    )
    return SetComment("bug", body)
