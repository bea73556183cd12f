"""The commands that work in a repository, from their declarations."""

from prowbot.dashboard import Access, Nav, Site, View, Visit
from prowbot.dashboard.visit import REPO
from prowbot.engine.plugin import manual

site = Site(__package__)


@site.page("/help", Access.ANYONE, Nav("Commands", "terminal", "Reference", 90))
async def commands(visit: Visit) -> View:
    return _help(visit, visit.repo_filter())


@site.page(f"/help/{REPO}", Access.ANYONE)
async def commands_of_repo(visit: Visit) -> View:
    return _help(visit, visit.repo)


def _help(visit: Visit, repo: str) -> View:
    catalog = visit.live.catalog
    if repo:
        lineup = catalog.lineup(visit.config, repo)
        chapters = manual.chapters(lineup.plugins.values(), only=lineup.commands.values())
    else:
        chapters = manual.chapters(catalog.plugins)
    return View("help.html", repo=repo, chapters=manual.matching(chapters, visit.text("q")))
