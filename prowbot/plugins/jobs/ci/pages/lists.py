"""The list of runs, as a page and as JSON."""

from typing import Any

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import InstrumentedAttribute

from prowbot.api import Access, Nav, PageRequest, View
from prowbot.dashboard import Listing
from prowbot.model.runs import JobKind, RunState
from prowbot.plugins.jobs.ci.pages.access import run_of, visible_runs
from prowbot.plugins.jobs.ci.pages.declaration import RUN, pages
from prowbot.plugins.jobs.ci.runs import Run
from prowbot.plugins.jobs.ci.statuses import run_url
from prowbot.runners.output import list_artifacts


@pages.page("/runs", Access.ANYONE, Nav("Jobs", "play", "Work", 30))
async def runs(request: PageRequest) -> View:
    return View(
        "runs.html",
        found=await search(request),
        kinds=[(kind, kind.capitalize()) for kind in JobKind],
        states=[(state, state.capitalize()) for state in RunState],
    )


@pages.page("/api/v1/runs", Access.ANYONE)
async def runs_as_json(request: PageRequest) -> dict[str, object]:
    return (await search(request)).as_json(lambda run: _as_json(request, run))


@pages.page(f"/api/v1{RUN}", Access.ANYONE)
async def run_as_json(request: PageRequest) -> dict[str, object]:
    run = await run_of(request)
    artifacts = await list_artifacts(request.services.database, run.run)
    return _as_json(request, run) | {"artifacts": [{"path": path, "bytes": size} for path, size in artifacts.items()]}


async def search(request: PageRequest) -> Listing[Run]:
    query = select(Run).where(*await conditions(request)).order_by(Run.created_at.desc())
    return await request.listing(query, lambda row: Run(**row._asdict()))


async def conditions(request: PageRequest) -> list[ColumnElement[bool]]:
    """Only the narrowest filter may use its index; SQLite has no figures to choose by, so the others are disguised."""
    state, kind = request.choice("state", list(RunState)), request.choice("kind", list(JobKind))
    wanted: list[tuple[InstrumentedAttribute[Any], object]] = [
        (Run.number, request.number("pull", maximum=2**31 - 1)),
        (Run.job, request.text("job")),
        (Run.state, state and RunState(state)),
        (Run.repo, request.repo_filter()),
        (Run.base_ref, request.text("branch")),
        (Run.kind, kind and JobKind(kind)),
    ]
    given = [(column, value) for column, value in wanted if value]
    return [
        *(column == value for column, value in given[:1]),
        *(func.coalesce(column, column) == value for column, value in given[1:]),
        await visible_runs(request),
    ]


def _as_json(request: PageRequest, run: Run) -> dict[str, object]:
    return {
        "id": run.run,
        "url": run_url(request.services.public_url, run),
        "job": run.job,
        "kind": run.kind,
        "repo": run.repo or None,
        "pull": run.number or None,
        "branch": run.base_ref,
        "head_sha": run.head_sha,
        "base_sha": run.base_sha,
        "context": run.context,
        "required": run.required,
        "state": run.state,
        "reason": run.reason,
        "waived": run.waived,
        "flaky": run.flaky,
        "failed_tests": run.failed_tests,
        "requested_by": run.requested_by,
        "created_at": run.created_at,
        "started_at": run.started_at,
        "ended_at": run.ended_at,
    }
