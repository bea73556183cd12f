"""The routes that list a whole repository's comments."""

from datetime import datetime
from functools import partial

from prowbot.simulator.github import shapes
from prowbot.simulator.github.records import Comment, Json
from prowbot.simulator.github.rest import REPO, Reply, Request, Route


def list_comments(request: Request, *, on_code: bool) -> Reply:
    listed = [comment for comment in request.repo.comments.values() if on_code == (comment.review is not None)]
    if since := request.call.query.get("since"):
        listed = [comment for comment in listed if comment.updated_at >= datetime.fromisoformat(since)]
    return request.page(listed, _with_its_item)


def _with_its_item(comment: Comment) -> Json:
    key, kind = ("pull_request_url", "pulls") if comment.review else ("issue_url", "issues")
    return shapes.comment(comment) | {key: f"{comment.issue.repo.url}/{kind}/{comment.issue.number}"}


ROUTES = (
    Route("GET", REPO + "/issues/comments", partial(list_comments, on_code=False)),
    Route("GET", REPO + "/pulls/comments", partial(list_comments, on_code=True)),
)
