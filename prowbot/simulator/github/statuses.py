"""Rules, routes and JSON for commit statuses."""

from functools import partial

from prowbot.simulator.github import git_data, shapes
from prowbot.simulator.github.boilerplate import node_id
from prowbot.simulator.github.errors import ApiError, check_choice, check_length, found, invalid
from prowbot.simulator.github.hub import Hub
from prowbot.simulator.github.records import Account, Json, Repo, Status
from prowbot.simulator.github.rest import REPO, Reply, Request, Routes
from prowbot.simulator.github.shapes import time

STATES = ("error", "failure", "pending", "success")
MAX_DESCRIPTION = 140
MAX_PER_CONTEXT = 1_000

routes = Routes()


def create(
    hub: Hub,
    repo: Repo,
    actor: Account,
    sha: str,
    context: str,
    state: str,
    description: str,
    target_url: str | None = None,
) -> Status:
    repo.require(actor, "write")
    require_commit(repo, sha)
    if hub.is_the_bot(actor):  # only the bot sees this lag, because a test's other actors do not retry
        hub.lag.check_commit(sha)
    check_choice("Status", "state", state, STATES)
    check_length("Status", "description", description, MAX_DESCRIPTION)
    if any(ord(character) > 0xFFFF for character in description):
        raise invalid("Status", "description", "description doesn't accept 4-byte Unicode")
    if target_url and not target_url.startswith(("http://", "https://")):
        raise invalid("Status", "target_url", "target_url must use http(s) scheme")

    history = repo.statuses.setdefault(sha, [])
    if sum(earlier.context.lower() == context.lower() for earlier in history) >= MAX_PER_CONTEXT:
        raise invalid("Status", "context", "This SHA and context has reached the maximum number of statuses.")

    status = Status(
        id=hub.new_id(),
        context=context,
        state=state,
        description=description,
        target_url=target_url,
        creator_id=actor.id,
        updated_at=hub.now(),
    )
    history.append(status)
    hub.emit("status", repo, actor, status_event(repo, sha, status))
    return status


def require_commit(repo: Repo, sha: str) -> None:
    if sha not in repo.git.objects.commits:
        raise ApiError(422, f"No commit found for SHA: {sha}")


@routes.add("POST", REPO + "/statuses/{sha}")
def create_status(request: Request) -> Reply:
    status = create(
        request.hub,
        request.repo,
        request.actor,
        request.args["sha"],
        context=request.optional_text("context") or "default",
        state=request.text("state"),
        description=request.optional_text("description"),
        target_url=request.optional_text("target_url") or None,
    )
    shape = _status_json(request.repo, request.args["sha"], status)
    return Reply(201, shape | {"creator": shapes.user(request.actor)})


@routes.add("GET", REPO + "/commits/{sha}/status")
def get_combined_status(request: Request) -> Reply:
    repo = request.repo
    sha = found(repo.git.objects.commits.get(request.args["sha"])).sha
    latest = repo.latest_statuses(sha)
    page = request.page(latest, partial(_status_json, repo, sha))
    body = combined_status(repo, sha) | {"total_count": len(latest), "statuses": page.body}
    return Reply(200, body, page.headers)


def _status_json(repo: Repo, sha: str, record: Status) -> Json:
    return _status_fields(record) | {
        "node_id": node_id("StatusContext", record.id),
        "url": f"{repo.url}/statuses/{sha}",
    }


def status_event(repo: Repo, sha: str, record: Status) -> Json:
    """The payload of a `status` webhook. It lists no branches."""
    commit = git_data.repo_commit_json(repo, repo.git.objects.commits[sha])
    return _status_fields(record) | {"sha": sha, "name": repo.full_name, "commit": commit, "branches": []}


def combined_status(repo: Repo, sha: str) -> Json:
    states = {each.state for each in repo.latest_statuses(sha)}
    unless_failed = "success" if states == {"success"} else "pending"
    return {
        "sha": sha,
        "state": "failure" if states & {"error", "failure"} else unless_failed,
        "repository": shapes.brief_repo(repo),
        "url": f"{repo.url}/commits/{sha}/status",
        "commit_url": f"{repo.url}/commits/{sha}",
    }


def _status_fields(record: Status) -> Json:
    return {
        "id": record.id,
        "context": record.context,
        "state": record.state,
        "description": record.description or None,
        "target_url": record.target_url,
        "avatar_url": None,
        "created_at": time(record.updated_at),
        "updated_at": time(record.updated_at),
    }
