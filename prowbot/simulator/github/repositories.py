"""Rules and routes for listing, forking, renaming, transferring and deleting repositories."""

from prowbot.simulator.github import shapes
from prowbot.simulator.github.errors import ApiError, invalid
from prowbot.simulator.github.hub import Hub
from prowbot.simulator.github.records import Account, Org, Repo
from prowbot.simulator.github.rest import REPO, Reply, Request, Routes

routes = Routes()


def rename(hub: Hub, repo: Repo, actor: Account, name: str) -> None:
    changes = {"repository": {"name": {"from": repo.name}}}
    _move(hub, repo, repo.owner, name)
    hub.emit("repository", repo, actor, {"action": "renamed", "changes": changes})


def transfer(hub: Hub, repo: Repo, actor: Account, org: Org, name: str) -> None:
    """Give a repository to another organisation, which alone gets the webhook. Collaborators keep their access."""
    changes = {"owner": {"from": {"organization": shapes.org(repo.org)}}}
    _move(hub, repo, org, name)
    hub.emit("repository", repo, actor, {"action": "transferred", "changes": changes})


def delete(hub: Hub, repo: Repo, actor: Account) -> None:
    """Delete a repository. Its items get no webhooks, and its old names stop redirecting."""
    del hub.repos[repo.full_name.lower()]
    hub.former_repo_names = {name: each for name, each in hub.former_repo_names.items() if each is not repo}
    if repo.parent:
        del repo.parent.forks[repo.owner]
    hub.emit("repository", repo, actor, {"action": "deleted"})


def _move(hub: Hub, repo: Repo, owner: Account, name: str) -> None:
    if hub.repos.get(f"{owner.login}/{name}".lower(), repo) is not repo:
        raise invalid("Repository", "name", "name already exists on this account")

    old_name = repo.full_name.lower()
    hub.former_repo_names[old_name] = hub.repos.pop(old_name)
    repo.owner = owner
    repo.name = name
    hub.list_repo(repo)


@routes.add("GET", "/orgs/{org}/repos")
def list_repos(request: Request) -> Reply:
    org = request.org
    return request.page([repo for repo in request.hub.repos.values() if repo.owner is org], shapes.repo)


@routes.add("GET", REPO)
def get_repo(request: Request) -> Reply:
    return Reply(200, shapes.full_repo(request.repo))


@routes.add("POST", REPO + "/forks")
def create_fork(request: Request) -> Reply:
    """Fork the repository. If the caller already has a fork, return it, whatever its name."""
    repo = request.repo
    if request.caller.installed_on:
        raise ApiError(403, "Resource not accessible by integration")
    if not repo.allow_forking:
        raise ApiError(403, "The repository exists, but forking is disabled.")

    fork = request.hub.fork(repo, request.actor, request.optional_text("name"))
    return Reply(202, shapes.full_repo(fork))
