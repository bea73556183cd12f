"""Rules and routes for labels, on a repository and on an issue."""

from collections.abc import Iterable
from functools import partial

from prowbot.simulator.github import shapes
from prowbot.simulator.github.errors import check_required, found, invalid, not_found
from prowbot.simulator.github.hub import Hub
from prowbot.simulator.github.records import Account, Issue, Label, Repo
from prowbot.simulator.github.rest import ISSUE, REPO, Reply, Request, Routes

MAX_NAME = 50

routes = Routes()


def define(hub: Hub, repo: Repo, actor: Account, name: str) -> Label:
    """The repository's label of this name, made now if there is none."""
    check_required("Label", "name", name, MAX_NAME)
    if name.lower() not in repo.labels:
        label = Label(**hub.stamp(), name=name)
        repo.labels[name.lower()] = label
        hub.emit("label", repo, actor, {"action": "created", "label": shapes.label(repo, label)})
    return repo.labels[name.lower()]


def delete(hub: Hub, repo: Repo, actor: Account, name: str) -> None:
    label = found(repo.labels.pop(name.lower(), None))
    for issue in repo.issues.values():
        if label in issue.labels:
            issue.labels.remove(label)
    hub.emit("label", repo, actor, {"action": "deleted", "label": shapes.label(repo, label)})


def add(hub: Hub, issue: Issue, actor: Account, names: Iterable[str]) -> None:
    """Add labels, creating unknown ones. Each `labeled` webhook already lists all the new labels."""
    issue.repo.require(actor, "triage")
    wanted = dict.fromkeys(define(hub, issue.repo, actor, name) for name in names)
    new = [label for label in wanted if label not in issue.labels]
    issue.labels += new
    for label in new:
        _announce(hub, issue, actor, "labeled", label)


def remove(hub: Hub, issue: Issue, actor: Account, name: str) -> None:
    issue.repo.require(actor, "triage")
    label = issue.repo.labels.get(name.lower())
    if label is None or label not in issue.labels:
        raise not_found("Label does not exist")
    issue.labels.remove(label)
    _announce(hub, issue, actor, "unlabeled", label)


def _announce(hub: Hub, issue: Issue, actor: Account, action: str, label: Label) -> None:
    hub.log_event(issue, actor, action, label={"name": label.name, "color": label.color})
    hub.announce(issue, actor, action, label=shapes.label(issue.repo, label))


@routes.add("GET", REPO + "/labels")
def list_repo_labels(request: Request) -> Reply:
    repo = request.repo
    by_name = [repo.labels[name] for name in sorted(repo.labels)]
    return request.page(by_name, partial(shapes.label, repo))


@routes.add("POST", ISSUE + "/labels")
def add_labels(request: Request) -> Reply:
    add(request.hub, request.issue, request.actor, request.strings("labels"))
    return _labels_of(request.issue)


@routes.add("DELETE", ISSUE + "/labels/{name}")
def remove_label(request: Request) -> Reply:
    remove(request.hub, request.issue, request.actor, request.args["name"])
    return _labels_of(request.issue)


def _labels_of(issue: Issue) -> Reply:
    return Reply(200, [shapes.label(issue.repo, label) for label in issue.labels])


@routes.add("POST", REPO + "/labels")
def create_label(request: Request) -> Reply:
    request.repo.require(request.actor, "write")
    name = request.text("name")
    _check_free(request, name)
    return _styled(request, define(request.hub, request.repo, request.actor, name), 201)


@routes.add("PATCH", REPO + "/labels/{name}")
def update_label(request: Request) -> Reply:
    repo = request.repo
    repo.require(request.actor, "write")
    label = found(repo.labels.get(request.args["name"].lower()))
    name = request.optional_text("new_name") or label.name
    if name.lower() != label.name.lower():
        _check_free(request, name)
        repo.labels[name.lower()] = repo.labels.pop(label.name.lower())
    label.name = name

    reply = _styled(request, label, 200)
    request.hub.emit("label", repo, request.actor, {"action": "edited", "label": shapes.label(repo, label)})
    return reply


@routes.add("DELETE", REPO + "/labels/{name}")
def delete_label(request: Request) -> Reply:
    request.repo.require(request.actor, "write")
    delete(request.hub, request.repo, request.actor, request.args["name"])
    return Reply(204)


def _check_free(request: Request, name: str) -> None:
    if name.lower() in request.repo.labels:
        raise invalid("Label", "name", f"{name} already exists")


def _styled(request: Request, label: Label, status: int) -> Reply:
    label.color = request.optional_text("color") or label.color
    if "description" in request.fields:
        label.description = request.optional_text("description")
    return Reply(status, shapes.label(request.repo, label))
