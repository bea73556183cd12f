"""The routes that say which repositories there are."""

from prowbot.simulator.github import shapes
from prowbot.simulator.github.errors import found
from prowbot.simulator.github.rest import REPO, Reply, Request, Route


def list_repos(request: Request) -> Reply:
    org = request.org
    return request.page([repo for repo in request.hub.repos.values() if repo.owner is org], shapes.repo)


def get_repo(request: Request) -> Reply:
    return Reply(200, shapes.repo(request.repo))


def get_installation(request: Request) -> Reply:
    app = found(request.hub.app)
    org = found(request.hub.orgs.get(request.args["org"].lower()))
    return Reply(200, {"id": org.installation_id, "app_id": app.id, "app_slug": app.slug, "account": shapes.user(org)})


ROUTES = (
    Route("GET", "/orgs/{org}/repos", list_repos),
    Route("GET", "/orgs/{org}/installation", get_installation, as_app=True),
    Route("GET", REPO, get_repo),
)
