"""The config in force, its warnings, and the last reload."""

import yaml
from aiohttp import web

from prowbot.config.scopes import is_org_or_repo
from prowbot.dashboard import Access, ActionResult, Listing, Nav, PageRequest, Pages, View
from prowbot.dashboard.request import MAX_PAGE, PAGE_SIZE
from prowbot.model.markdown import count
from prowbot.plugins.system.effective_config import resolve
from prowbot.web.access.viewers import Redactor

pages = Pages(__package__)


@pages.page("/config", Access.ADMIN, Nav("Config", "sliders", "Reference", 95))
async def config(request: PageRequest) -> View:
    repo, branch = request.repo_filter() or min(request.viewer.repos, default=""), request.text("branch")
    if repo and not (is_org_or_repo(repo) and "/" in repo):
        raise web.HTTPBadRequest(text="“repo” must have the form ORG/REPO.")
    redactor = await Redactor.of(request)
    page, warnings = max(request.number("page", 1, MAX_PAGE), 1), request.config.warnings
    return View(
        "config.html",
        repo=repo,
        branch=branch,
        in_force=resolve(request.config, request.runtime.registry, repo, branch) if repo else None,
        errors=redactor.problems(request.runtime.last_reload.errors[:PAGE_SIZE]),
        warnings=Listing(
            redactor.problems(warnings[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]),
            previous=f"{request.link(page=page - 1)}#warnings" if page > 1 else None,
            next=f"{request.link(page=page + 1)}#warnings" if len(warnings) > page * PAGE_SIZE else None,
        ),
        as_yaml=lambda value: _as_yaml(redactor.options(value)),
    )


@pages.action("/config/reload")
async def reload(request: PageRequest) -> ActionResult:
    if errors := (await request.runtime.reload()).errors:
        return ActionResult(f"reload the config, which had {count(len(errors), 'error')}", "")  # the page lists them
    version = request.runtime.services.config.version
    message = "Nothing has changed." if version == request.config.version else "The new config is in force."
    return ActionResult(f"reload the config, to version {version}", message)


def _as_yaml(value: object) -> str:
    """Format a value as YAML, without its empty options."""
    if isinstance(value, dict):
        value = {key: each for key, each in value.items() if each not in (None, "", [], {})}
    return yaml.dump(value, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True) if value else "# nothing set"
