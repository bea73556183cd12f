"""One run's page."""

from prowbot.dashboard import Access, View, Visit
from prowbot.engine.tasks.retention import retention
from prowbot.model.items import ItemRef
from prowbot.plugins.jobs.ci.pages.access import may_download, run_of
from prowbot.plugins.jobs.ci.pages.declaration import RUN, site
from prowbot.plugins.jobs.ci.pages.history import runs_by_commit
from prowbot.plugins.jobs.ci.pages.output import excerpt_for, has_expired
from prowbot.plugins.jobs.ci.runs import NO_ITEM
from prowbot.runners.output import list_artifacts


@site.page(RUN, Access.ANYONE)
async def page(visit: Visit) -> View:
    run = await run_of(visit)
    ref = ItemRef(run.repo, run.number)
    excerpt, painted = await excerpt_for(visit, run)
    artifacts = await list_artifacts(visit.services.database, run.run)
    return View(
        "run.html",
        run=run,
        ref=ref,
        excerpt=excerpt,
        painted=painted,
        expired=has_expired(visit, run),
        days_kept=retention(visit.config).logs.days,
        artifacts=artifacts,
        may_download=bool(artifacts) and await may_download(visit, run),
        commits={} if run.number == NO_ITEM else await runs_by_commit(visit, ref),
    )
