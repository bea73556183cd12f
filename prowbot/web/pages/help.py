"""The help page, which lists the commands that work in a repository."""

from prowbot.dashboard import Access, Nav, PageRequest, Pages, View
from prowbot.dashboard.request import REPO
from prowbot.engine.plugin import help

pages = Pages(__package__)


@pages.page("/help", Access.ANYONE, Nav("Commands", "terminal", "Reference", 90))
async def commands(request: PageRequest) -> View:
    return _help(request, request.repo_filter())


@pages.page(f"/help/{REPO}", Access.ANYONE)
async def commands_of_repo(request: PageRequest) -> View:
    return _help(request, request.repo)


def _help(request: PageRequest, repo: str) -> View:
    registry = request.runtime.registry
    if repo:
        enabled = registry.enabled(request.config, repo)
        chapters = help.help_for(enabled.plugins.values(), only=enabled.commands.values())
    else:
        chapters = help.help_for(registry.plugins)
    return View("help.html", repo=repo, chapters=help.search_help(chapters, request.text("q")))
