"""Rules and routes for reactions and for comments, both in the conversation and on code."""

from datetime import datetime

from prowbot.simulator.github import shapes
from prowbot.simulator.github.boilerplate import REACTIONS
from prowbot.simulator.github.errors import check_choice, check_exists, check_required, found
from prowbot.simulator.github.hub import Hub
from prowbot.simulator.github.records import Account, Comment, Issue, Json, Reaction, Review
from prowbot.simulator.github.rest import ISSUE, PULL, REPO, Reply, Request, Routes

COMMENT = REPO + "/issues/comments/{id}"
CODE_COMMENT = REPO + "/pulls/comments/{id}"

routes = Routes()


def create(
    hub: Hub, issue: Issue, actor: Account, body: str, review: Review | None = None, path: str | None = None
) -> Comment:
    check_required("IssueComment", "body", body)
    comment = Comment(**hub.stamp(), issue=issue, author=actor, body=body, review=review, path=path)
    issue.timeline.append(comment)
    issue.repo.comments[comment.id] = comment
    _announce(hub, comment, actor, "created")
    return comment


def edit(hub: Hub, comment: Comment, actor: Account, body: str) -> None:
    _require_control(comment, actor)
    check_required("IssueComment", "body", body)
    previous = comment.body
    if body != previous:
        comment.body = body
        comment.edits += 1
        comment.updated_at = hub.now()
        _announce(hub, comment, actor, "edited", changes={"body": {"from": previous}})


def delete(hub: Hub, comment: Comment, actor: Account) -> None:
    _require_control(comment, actor)
    comment.issue.timeline.remove(comment)
    del comment.issue.repo.comments[comment.id]
    _announce(hub, comment, actor, "deleted")


def _require_control(comment: Comment, actor: Account) -> None:
    if actor is not comment.author:
        comment.issue.repo.require(actor, "write")


def _announce(hub: Hub, comment: Comment, actor: Account, action: str, **details: object) -> None:
    issue = comment.issue
    issue.updated_at = hub.now()
    payload: Json = {"action": action, "comment": shapes.comment(comment), **details}
    if comment.review:
        payload["pull_request"] = shapes.simple_pull(issue)
        hub.emit("pull_request_review_comment", issue.repo, actor, payload)
    else:
        payload["issue"] = shapes.issue(issue)
        hub.emit("issue_comment", issue.repo, actor, payload)


@routes.add("GET", REPO + "/issues/comments")
@routes.add("GET", REPO + "/pulls/comments")
def list_repo_comments(request: Request) -> Reply:
    listed = [comment for comment in request.repo.comments.values() if _is_of_kind(request, comment)]
    if since := request.call.query.get("since"):
        listed = [comment for comment in listed if comment.updated_at >= datetime.fromisoformat(since)]
    return request.page(listed, shapes.comment)


@routes.add("GET", ISSUE + "/comments")
@routes.add("GET", PULL + "/comments")
def list_comments(request: Request) -> Reply:
    listed = request.pull.code_comments if request.call.route.startswith(PULL) else request.issue.comments
    return request.page(listed, shapes.comment)


@routes.add("GET", COMMENT)
@routes.add("GET", CODE_COMMENT)
def get_comment(request: Request) -> Reply:
    return Reply(200, shapes.comment(_comment(request)))


@routes.add("POST", ISSUE + "/comments")
def create_comment(request: Request) -> Reply:
    comment = create(request.hub, request.issue, request.actor, request.text("body"))
    return Reply(201, shapes.comment(comment))


@routes.add("PATCH", COMMENT)
def edit_comment(request: Request) -> Reply:
    comment = _comment(request)
    edit(request.hub, comment, request.actor, request.text("body"))
    return Reply(200, shapes.comment(comment))


@routes.add("DELETE", COMMENT)
def delete_comment(request: Request) -> Reply:
    delete(request.hub, _comment(request), request.actor)
    return Reply(204)


def _comment(request: Request) -> Comment:
    comment = found(request.repo.comments.get(int(request.args["id"])))
    check_exists(_is_of_kind(request, comment))
    return comment


def _is_of_kind(request: Request, comment: Comment) -> bool:
    """Comments on code are served below `/pulls/`, and all others below `/issues/`."""
    return ("/pulls/" in request.call.route) == (comment.review is not None)


@routes.add("POST", ISSUE + "/reactions")
@routes.add("POST", COMMENT + "/reactions")
@routes.add("POST", CODE_COMMENT + "/reactions")
def react(request: Request) -> Reply:
    reactions = (_comment(request) if "id" in request.args else request.issue).reactions
    content = request.text("content")
    check_choice("Reaction", "content", content, REACTIONS)

    for reaction in reactions:
        if reaction.author is request.actor and reaction.content == content:
            return Reply(200, shapes.reaction(reaction))

    reaction = Reaction(**request.hub.stamp(), author=request.actor, content=content)
    reactions.append(reaction)
    return Reply(201, shapes.reaction(reaction))
