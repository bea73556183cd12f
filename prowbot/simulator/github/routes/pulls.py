"""The routes for a pull request's state, files and requests to review."""

from prowbot.simulator.github import git_shapes, issues, reviews, shapes
from prowbot.simulator.github.rest import PULL, Reply, Request, Route

MAX_LISTED_FILES = 3_000


def get_pull(request: Request) -> Reply:
    return Reply(200, shapes.pull(request.pull))


def update_pull(request: Request) -> Reply:
    issues.set_state(request.hub, request.pull, request.actor, request.text("state"))
    return Reply(200, shapes.pull(request.pull))


def list_files(request: Request) -> Reply:
    return request.page(request.issue.as_pull.changes[:MAX_LISTED_FILES], git_shapes.changed_file)


def request_reviews(request: Request) -> Reply:
    logins = request.strings("reviewers")
    slugs = request.strings("team_reviewers")
    reviews.request(request.hub, request.pull, request.actor, logins, slugs)
    return Reply(201, shapes.simple_pull(request.pull))


def withdraw_review_requests(request: Request) -> Reply:
    logins = request.strings("reviewers")
    slugs = request.strings("team_reviewers")
    reviews.withdraw_request(request.hub, request.pull, request.actor, logins, slugs)
    return Reply(200, shapes.simple_pull(request.pull))


ROUTES = (
    Route("GET", PULL, get_pull),
    Route("PATCH", PULL, update_pull),
    Route("GET", PULL + "/files", list_files),
    Route("POST", PULL + "/requested_reviewers", request_reviews),
    Route("DELETE", PULL + "/requested_reviewers", withdraw_review_requests),
)
