"""The commands that work in a repository, from their declarations."""

from collections.abc import Iterable

from prowbot.dashboard import Access, Nav, Site, View, Visit
from prowbot.dashboard.visit import REPO
from prowbot.engine import manual
from prowbot.engine.plugin import Plugin

site = Site(__package__)


@site.page("/help", Access.ANYONE, Nav("Commands", "terminal", "Reference", 90))
async def commands(visit: Visit) -> View:
    return _help(visit, visit.repo_filter())


@site.page(f"/help/{REPO}", Access.ANYONE)
async def commands_of_repo(visit: Visit) -> View:
    return _help(visit, visit.repo)


def _help(visit: Visit, repo: str) -> View:
    catalog = visit.live.catalog
    plugins: Iterable[Plugin] = catalog.plugins
    if repo:
        plugins = catalog.lineup(visit.config.plugins_for(repo)).plugins.values()
    return View("help.html", repo=repo, chapters=manual.matching(manual.chapters(plugins), visit.text("q")))
