"""The labels and the one comment that show a case."""

from collections.abc import Iterator

from prowbot.api import Context, SetComment, SetLabel, State, render
from prowbot.plugins.bugs.case import Case
from prowbot.plugins.bugs.options import rules_for
from prowbot.plugins.bugs.rules import Standing

VALID = "bugzilla/valid-bug"
INVALID = "bugzilla/invalid-bug"
SEVERITY_LABELS = {name: f"bugzilla/severity-{name}" for name in ("urgent", "high", "medium", "low", "unspecified")}


def labels(case: Case) -> Iterator[SetLabel]:
    """While there is no verdict, nothing is valid, and what blocked goes on blocking."""
    standing = case.report.standing if case.report else None
    valid = case.ruling.valid if case.ruling else standing is Standing.VALID
    yield SetLabel(VALID, valid)
    if case.ruling or standing in (Standing.VALID, Standing.INVALID):
        yield SetLabel(INVALID, not valid)
    elif not case.bug:
        yield SetLabel(INVALID, False)

    if case.report or not case.bug:
        for severity, label in SEVERITY_LABELS.items():
            yield SetLabel(label, case.report is not None and case.report.severity == severity)


def comment(ctx: Context, case: Case) -> SetComment | None:
    """None leaves it as it is: a result is usually a moment away, and one write is better than two."""
    has_news = case.report or case.trouble or case.done or case.remarks
    if case.quiet or (case.bug and not has_news) or (not case.bug and case.state is not State.OPEN):
        return None
    if case.pending and not case.trouble:
        return None
    tracker = ctx.tracker
    body = render(
        "prowbot.plugins.bugs",
        "comment.md",
        case=case,
        report=case.report,
        rules=rules_for(ctx.config, ctx.repo, case.base_ref),
        link=lambda bug: f"[{bug}]({tracker.url(bug)})" if tracker else bug,
    )
    return SetComment("bug", body)
