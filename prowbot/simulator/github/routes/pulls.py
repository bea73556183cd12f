"""The routes for listing and opening pull requests, and for their state, files and requests to review."""

from functools import partial
from typing import cast, get_args

from prowbot.simulator.github import git_shapes, issues, merging, pulls, reviews, shapes
from prowbot.simulator.github.errors import ApiError
from prowbot.simulator.github.records import Review
from prowbot.simulator.github.rest import PULL, REPO, Reply, Request, Route

MAX_LISTED_FILES = 3_000


def list_pulls(request: Request) -> Reply:
    """A `head` without "owner:" filters nothing."""
    listed = [issue for issue in request.threads() if issue.pull]
    owner, colon, branch = request.call.query.get("head", "").partition(":")
    if colon:
        listed = [issue for issue in listed if issue.as_pull.head_repo.owner.login.lower() == owner.lower()]
        listed = [issue for issue in listed if issue.as_pull.head_ref == branch]
    if base := request.call.query.get("base"):
        listed = [issue for issue in listed if issue.as_pull.base_ref == base]
    if request.call.query.get("sort") == "updated":
        listed.sort(key=lambda issue: issue.updated_at, reverse=request.call.query.get("direction") == "desc")
    return request.page(listed, shapes.simple_pull)


def create_pull(request: Request) -> Reply:
    issue = pulls.create(
        request.hub,
        request.repo,
        request.actor,
        title=request.text("title"),
        body=request.optional_text("body"),
        head=request.text("head"),
        base=request.text("base"),
        draft=request.flag("draft", default=False),
        maintainer_can_modify=request.flag("maintainer_can_modify", default=True),
    )
    return Reply(201, shapes.pull(issue))


def get_pull(request: Request) -> Reply:
    return Reply(200, shapes.pull(request.pull))


def update_pull(request: Request) -> Reply:
    issues.set_state(request.hub, request.pull, request.actor, request.text("state"))
    return Reply(200, shapes.pull(request.pull))


def merge_pull(request: Request) -> Reply:
    issue = request.pull
    if request.optional_text("sha") not in ("", issue.as_pull.head_sha):
        raise ApiError(409, "Head branch was modified. Review and try the merge again.")
    method = request.optional_text("merge_method") or "merge"
    if method not in get_args(merging.Method):
        raise ApiError(422, "merge_method is not included in the list")
    title, body = request.optional_text("commit_title"), request.optional_text("commit_message")
    merging.enforce_rules(issue)
    merging.merge(request.hub, issue, request.actor, cast(merging.Method, method), title, body)
    return Reply(200, {"sha": issue.as_pull.merge_sha, "merged": True, "message": "Pull Request successfully merged"})


def list_files(request: Request) -> Reply:
    request.hub.lag.check_diff()
    pull = request.hub.lag.as_listed(request.issue)
    shape = partial(git_shapes.changed_file, request.repo, pull.fork_point, pull.head_sha)
    return request.page(pull.changes[:MAX_LISTED_FILES], shape)


def list_reviews(request: Request) -> Reply:
    listed = [entry for entry in request.pull.timeline if isinstance(entry, Review)]
    return request.page(listed, lambda each: shapes.review(each) | {"state": each.state.upper(), "body": each.body})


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
    Route("GET", REPO + "/pulls", list_pulls),
    Route("POST", REPO + "/pulls", create_pull),
    Route("GET", PULL, get_pull),
    Route("PATCH", PULL, update_pull),
    Route("PUT", PULL + "/merge", merge_pull),
    Route("GET", PULL + "/files", list_files),
    Route("GET", PULL + "/reviews", list_reviews),
    Route("POST", PULL + "/requested_reviewers", request_reviews),
    Route("DELETE", PULL + "/requested_reviewers", withdraw_review_requests),
)
