"""Runs that earlier releases stored are classed by the text of their reason."""

from datetime import UTC, datetime

import pytest

from prowbot.model.runs import JobKind, RunState
from prowbot.plugins.jobs.runs.record import Run


@pytest.mark.parametrize(
    ("reason", "waived", "expected"),
    [
        ("Skipped", True, {"is_skip"}),
        ("Overridden by alice", True, {"is_override"}),
        ("Overridden by alice [prow:skip-retest]", True, {"is_override", "is_sticky"}),
        ("Overridden by alice", False, set()),
        ("Not run, in shadow mode.", False, {"is_shadowed"}),
        ("It uses secrets: a writer must comment /test e2e", False, {"withheld", "needs_writer"}),
        ("secrets.for_in_repo_jobs does not list token", False, {"withheld"}),
        ("A repository has changed hands, so its secrets wait for the config", False, {"withheld"}),
    ],
)
def test_a_stored_reason_keeps_its_meaning(reason, waived, expected):
    job = {"run": "1", "job": "e2e", "kind": JobKind.PRESUBMIT, "context": "e2e", "head_sha": "abc"}
    run = Run(**job, state=RunState.SUCCESS, reason=reason, waived=waived, created_at=datetime(2026, 1, 1, tzinfo=UTC))

    meanings = ("is_skip", "is_override", "is_sticky", "is_shadowed", "withheld", "needs_writer")
    assert {meaning for meaning in meanings if getattr(run, meaning)} == expected
