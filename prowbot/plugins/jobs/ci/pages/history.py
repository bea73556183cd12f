"""Runs over time: a job's charts, a pull request's tests by commit, and what the overview should point out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from aiohttp import web
from sqlalchemy import select

from prowbot.api import Access, Alert, Item, ItemRef, PageRequest, State, View
from prowbot.model.markdown import count
from prowbot.model.runs import JobKind, RunState
from prowbot.plugins.jobs.ci.pages.access import visible_runs
from prowbot.plugins.jobs.ci.pages.declaration import pages
from prowbot.plugins.jobs.ci.pages.lists import conditions, search
from prowbot.plugins.jobs.ci.results import as_defined_now
from prowbot.plugins.jobs.ci.runs import FAILED, Run
from prowbot.plugins.merge.requirements import known_requirements

MAX_OF_PULL = 200
MAX_CHARTED = 1000
MAX_WATCHED = 2000
MAX_CONCERNS = 5
COLUMNS = 60
DAYS = 30
LONG_WAIT = timedelta(minutes=30)
STREAK = 3


@pages.page("/runs/history", Access.ANYONE)
async def job_history(request: PageRequest) -> View:
    if not request.text("job"):
        raise web.HTTPBadRequest(text="Name a job, as in /runs/history?job=unit.")
    query = select(Run.state, Run.flaky, Run.waived, Run.started_at, Run.ended_at).where(*await conditions(request))
    query = query.order_by(Run.created_at.desc()).limit(MAX_CHARTED)
    rows = await request.query(lambda connection: connection.execute(query).all())
    ended = [row for row in reversed(rows) if row.state in (RunState.SUCCESS, *FAILED) and not row.waived]
    outcomes = [0 if row.state is RunState.SUCCESS else 2 if row.flaky else 1 for row in ended]
    lengths = [row.ended_at - (row.started_at or row.ended_at) for row in ended]

    durations = [
        (f"{row.ended_at:%d %b %H:%M}", [max(length.total_seconds(), 1) * (outcome == each) for each in range(3)])
        for row, outcome, length in list(zip(ended, outcomes, lengths, strict=True))[-COLUMNS:]
    ]
    daily = Counter((row.ended_at.date(), outcome) for row, outcome in zip(ended, outcomes, strict=True))
    days = [request.now.date() - timedelta(days=back) for back in reversed(range(DAYS))]
    results = [(f"{day:%d %b}", [daily[day, each] for each in range(3)]) for day in days]
    return View(
        "history.html",
        found=await search(request),
        total=len(ended),
        passed=outcomes.count(0),
        flaky=outcomes.count(2),
        median=sorted(lengths)[len(lengths) // 2] if lengths else None,
        durations=[("", [0, 0, 0])] * (COLUMNS - len(durations)) + durations,
        results=results,
        flakes=[(day, [100 * counts[2] / max(sum(counts), 1)]) for day, counts in results],
    )


@pages.panel(order=30)
async def tests(request: PageRequest, item: Item) -> View | None:
    commits = await runs_by_commit(request, item.ref)
    head = item.pull and item.pull.head_sha
    if item.pull and item.state is State.OPEN and head in commits:
        commits[head] = await _as_required_now(request, item.ref.repo, item.pull.base_ref, commits[head])
    return View("tests.html", commits=commits, ref=item.ref, head=head, current=None) if commits else None


async def _as_required_now(request: PageRequest, repo: str, branch: str, runs: list[Run]) -> list[Run]:
    requirements = await known_requirements(request.config, request.services.cache, repo, branch)
    on_base = [run for run in runs if run.base_ref == branch]
    defined = as_defined_now(on_base, requirements.jobs, request.config.jobs.reads_in_repo(repo))
    required = {run.context for run in defined if run.context and requirements.must_pass(run.context, run.required)}
    return [replace(run, required=run.base_ref == branch and run.context in required) for run in runs]


async def runs_by_commit(request: PageRequest, ref: ItemRef) -> dict[str | None, list[Run]]:
    """The newest first."""
    query = select(Run).where(Run.repo == ref.repo, Run.number == ref.number, await visible_runs(request))
    query = query.order_by(Run.sequence.desc()).limit(MAX_OF_PULL)
    commits: dict[str | None, list[Run]] = {}
    for row in await request.query(lambda connection: connection.execute(query).all()):
        commits.setdefault(row.head_sha, []).append(Run(**row._asdict()))
    return commits


@pages.alert_source
async def jobs_in_trouble(request: PageRequest) -> Sequence[Alert]:
    visible = await visible_runs(request)
    recent = select(Run.job, Run.state, Run.failures_before).where(Run.kind == JobKind.PERIODIC, visible)
    recent = recent.order_by(Run.created_at.desc()).limit(MAX_WATCHED)
    waiting = select(Run.run).where(Run.state == RunState.QUEUED, Run.created_at < request.now - LONG_WAIT, visible)
    rows, late = await request.query(
        lambda connection: (connection.execute(recent).all(), len(connection.execute(waiting.limit(MAX_WATCHED)).all()))
    )

    scheduled = {job.name for job in request.config.jobs.periodics}
    last = {row.job: row for row in reversed(rows) if row.state.is_final and row.job in scheduled}
    alerts = [
        Alert(f"`{job}` has failed {row.failures_before + 1} times in a row.", f"/runs/history?job={job}", "bad")
        for job, row in sorted(last.items())
        if row.state in FAILED and row.failures_before + 1 >= STREAK
    ]
    if more := alerts[MAX_CONCERNS:]:
        alerts[MAX_CONCERNS:] = [Alert(f"So did {count(len(more), 'other periodic')}.", "/runs?kind=periodic")]
    if late:
        alerts.append(Alert(f"{count(late, 'run')} queued for over half an hour.", "/runs?state=queued"))
    return alerts
