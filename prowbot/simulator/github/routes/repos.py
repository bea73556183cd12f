"""The routes for a repository's branches and forks."""

from prowbot.simulator.github import shapes
from prowbot.simulator.github.errors import ApiError
from prowbot.simulator.github.rest import REPO, Reply, Request, Route


def list_branches(request: Request) -> Reply:
    by_name = sorted(request.repo.git.branches.items())
    return request.page([{"name": name, "commit": {"sha": sha}, "protected": False} for name, sha in by_name], dict)


def create_fork(request: Request) -> Reply:
    """A fork that the caller has already is returned as it is, whatever its name."""
    repo = request.repo
    if request.caller.installed_on:
        raise ApiError(403, "Resource not accessible by integration")
    if not repo.allow_forking:
        raise ApiError(403, "The repository exists, but forking is disabled.")

    fork = request.hub.fork(repo, request.actor, request.optional_text("name"))
    return Reply(202, shapes.repo(fork) | {"parent": shapes.repo(repo)})


ROUTES = (
    Route("GET", REPO + "/branches", list_branches),
    Route("POST", REPO + "/forks", create_fork),
)
