import pytest

from prowbot.config.jobs import Job
from prowbot.formats.patterns import Pattern
from prowbot.model.runs import JobKind
from prowbot.plugins.jobs.trigger.selection import JobFilter, select_jobs


def presubmit(name, **fields):
    return Job(name=name, kind=JobKind.PRESUBMIT, context=f"ci/{name}", **{"rerun_command": f"/test {name}"} | fields)


JOBS = [
    presubmit("unit", always_run=True),
    presubmit("lint", always_run=True, optional=True),
    presubmit("docs", run_if_changed=Pattern("^docs/")),
    presubmit("e2e"),
    presubmit("cloud", optional=True, trigger=Pattern("^/test (all|on aws)$"), rerun_command="/test on aws"),
    presubmit("bench", optional=True, trigger=Pattern("^/benchmark"), rerun_command="/benchmark"),
]


def chosen(selection):
    return " ".join(job.name for job in selection.jobs)


@pytest.mark.parametrize(
    ("job_filter", "path", "states", "expected"),
    [
        (JobFilter.AUTOMATIC, "api/x", {}, "unit lint"),
        (JobFilter.AUTOMATIC, "docs/x", {}, "unit lint docs"),
        (JobFilter.FAILED, "api/x", {"ci/unit": "pending", "ci/e2e": "error"}, "lint e2e"),
        (JobFilter.FAILED, "api/x", {"ci/unit": "success", "ci/lint": "failure"}, "lint"),
        (JobFilter.FAILED_REQUIRED, "api/x", {"ci/unit": "failure", "ci/lint": "failure"}, "unit"),
        (JobFilter.MANUAL_REQUIRED, "api/x", {}, "e2e"),
    ],
)
def test_what_each_filter_selects(job_filter, path, states, expected):
    assert chosen(select_jobs(job_filter, (), JOBS, {path}, states)) == expected


@pytest.mark.parametrize(
    ("words", "expected", "answer"),
    [
        ("docs E2E", "docs e2e", None),
        ("unit please", "unit", None),
        ("ALL e2e", "unit lint e2e cloud", None),
        ("unit not sure why", "unit", None),
        ("on aws", "cloud", None),
        ("bench", "bench", None),
        ("unti e2e", "e2e", "this branch has no job `unti`. Did you mean `/test unit`?"),
        ("@alice", "", "this branch has no job `@alice`. `/test ?` lists the jobs."),
    ],
)
def test_what_names_select(words, expected, answer):
    selection = select_jobs(JobFilter.NAMED, words.split(), JOBS, {"api/x"}, {})
    assert (chosen(selection), selection.answer) == (expected, answer)


@pytest.mark.parametrize("words", ["cancel e2e", "e2e STOP", "all except e2e", "unit but not e2e", "cancel all"])
def test_a_request_to_stop_or_leave_out_a_job_starts_none(words):
    selection = select_jobs(JobFilter.NAMED, words.split(), JOBS, {"api/x"}, {})

    assert chosen(selection) == ""
    assert "cannot stop a job or leave one out" in selection.answer


def test_the_menu_puts_required_jobs_first_and_offers_only_commands_that_work():
    assert select_jobs(JobFilter.LIST, (), JOBS, {"api/x"}, {}).answer.splitlines()[2:] == [
        "- `/test docs` (required)",
        "- `/test e2e` (required)",
        "- `/test unit` (required, automatic)",
        "- `/test bench` (optional)",
        "- `/test lint` (optional, automatic)",
        "- `/test on aws` (optional)",
    ]
