"""Where an App is installed, and where it sends its webhooks."""

from prowbot.simulator.github import shapes
from prowbot.simulator.github.errors import found
from prowbot.simulator.github.records import Json, Org
from prowbot.simulator.github.rest import Reply, Request, Route


def _shape(request: Request, org: Org) -> Json:
    page = f"{request.hub.web_url}/organizations/{org.login}/settings/installations/{org.installation_id}"
    return {"id": org.installation_id, "account": shapes.user(org), "html_url": page} | found(request.hub.app).grant


def list_installations(request: Request) -> Reply:
    orgs = list(request.hub.orgs.values()) if found(request.hub.app).is_installed else []
    return request.page(orgs, lambda org: _shape(request, org))


def get_installation(request: Request) -> Reply:
    return Reply(200, _shape(request, request.org))


def list_repositories(request: Request) -> Reply:
    repos = [repo for repo in request.hub.repos.values() if repo.owner is request.caller.installed_on]
    return request.page_under("repositories", repos, lambda repo: {"full_name": f"{repo.owner.login}/{repo.name}"})


def get_hook(request: Request) -> Reply:
    return Reply(200, {"url": found(found(request.hub.app).manifest.get("hook_attributes"))["url"]})


ROUTES = (
    Route("GET", "/app/installations", list_installations, as_app=True),
    Route("GET", "/app/hook/config", get_hook, as_app=True),
    Route("GET", "/orgs/{org}/installation", get_installation, as_app=True),
    Route("GET", "/installation/repositories", list_repositories),
)
