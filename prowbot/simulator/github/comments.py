"""GitHub's rules for comments, in the conversation and on code."""

from prowbot.simulator.github import shapes
from prowbot.simulator.github.errors import check_required
from prowbot.simulator.github.hub import Hub
from prowbot.simulator.github.records import Account, Comment, Issue, Json, Review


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
