"""The routes that change the labels which a repository defines."""

from prowbot.simulator.github import labels, shapes
from prowbot.simulator.github.errors import found, invalid
from prowbot.simulator.github.records import Label
from prowbot.simulator.github.rest import REPO, Reply, Request, Route


def create_label(request: Request) -> Reply:
    request.repo.require(request.actor, "write")
    name = request.text("name")
    _check_free(request, name)
    return _styled(request, labels.define(request.hub, request.repo, request.actor, name), 201)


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


def delete_label(request: Request) -> Reply:
    request.repo.require(request.actor, "write")
    labels.delete(request.hub, request.repo, request.actor, request.args["name"])
    return Reply(204)


def _check_free(request: Request, name: str) -> None:
    if name.lower() in request.repo.labels:
        raise invalid("Label", "name", f"{name} already exists")


def _styled(request: Request, label: Label, status: int) -> Reply:
    label.color = request.optional_text("color") or label.color
    if "description" in request.fields:
        label.description = request.optional_text("description")
    return Reply(status, shapes.label(request.repo, label))


ROUTES = (
    Route("POST", REPO + "/labels", create_label),
    Route("PATCH", REPO + "/labels/{name}", update_label),
    Route("DELETE", REPO + "/labels/{name}", delete_label),
)
