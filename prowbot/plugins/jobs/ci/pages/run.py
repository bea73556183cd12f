"""One run's page."""

from prowbot.api import Access, ItemRef, PageRequest, View
from prowbot.engine.tasks.retention import retention
from prowbot.plugins.jobs.ci.pages.access import may_download, run_of
from prowbot.plugins.jobs.ci.pages.declaration import RUN, pages
from prowbot.plugins.jobs.ci.pages.history import runs_by_commit
from prowbot.plugins.jobs.ci.pages.output import excerpt_for, has_expired
from prowbot.plugins.jobs.ci.runs import NO_ITEM
from prowbot.runners.output import list_artifacts


@pages.page(RUN, Access.ANYONE)
async def page(request: PageRequest) -> View:
    run = await run_of(request)
    ref = ItemRef(run.repo, run.number)
    excerpt, painted = await excerpt_for(request, run)
    artifacts = await list_artifacts(request.services.database, run.run)
    return View(
        "run.html",
        run=run,
        ref=ref,
        excerpt=excerpt,
        painted=painted,
        expired=has_expired(request, run),
        days_kept=retention(request.config).logs.days,
        artifacts=artifacts,
        may_download=bool(artifacts) and await may_download(request, run),
        commits={} if run.number == NO_ITEM else await runs_by_commit(request, ref),
    )
