"""The config in force, its warnings, and the last reload."""

import yaml
from aiohttp import web

from prowbot.config.scopes import is_org_or_repo
from prowbot.dashboard import Access, Done, Listing, Nav, Site, View, Visit
from prowbot.dashboard.paging import MAX_PAGE, PAGE_SIZE
from prowbot.model.markdown import count
from prowbot.plugins.system.effective_config import resolve
from prowbot.web.pages.veil import Veil

site = Site(__package__)


@site.page("/config", Access.ADMIN, Nav("Config", "sliders", "Reference", 95))
async def config(visit: Visit) -> View:
    repo, branch = visit.repo_filter() or min(visit.viewer.repos, default=""), visit.text("branch")
    if repo and not (is_org_or_repo(repo) and "/" in repo):
        raise web.HTTPBadRequest(text="“repo” must have the form ORG/REPO.")
    veil = await Veil.of(visit)
    page, warnings = max(visit.number("page", 1, MAX_PAGE), 1), visit.config.warnings
    return View(
        "config.html",
        repo=repo,
        branch=branch,
        in_force=resolve(visit.config, visit.live.catalog, repo, branch) if repo else None,
        errors=veil.problems(visit.live.last_reload.errors[:PAGE_SIZE]),
        warnings=Listing(
            veil.problems(warnings[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]),
            previous=f"{visit.link(page=page - 1)}#warnings" if page > 1 else None,
            next=f"{visit.link(page=page + 1)}#warnings" if len(warnings) > page * PAGE_SIZE else None,
        ),
        as_yaml=lambda value: _as_yaml(veil.options(value)),
    )


@site.action("/config/reload")
async def reload(visit: Visit) -> Done:
    if errors := (await visit.live.reload()).errors:
        return Done(f"reload the config, which had {count(len(errors), 'error')}", "")  # the page lists them
    version = visit.live.services.config.version
    news = "Nothing has changed." if version == visit.config.version else "The new config is in force."
    return Done(f"reload the config, to version {version}", news)


def _as_yaml(value: object) -> str:
    """Without the options that are empty."""
    if isinstance(value, dict):
        value = {key: each for key, each in value.items() if each not in (None, "", [], {})}
    return yaml.dump(value, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True) if value else "# nothing set"
