"""Rules and routes for issues, with their assignees, milestones and timeline. A pull request is an issue too."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from prowbot.simulator.git.objects import Commit
from prowbot.simulator.github import git_data, shapes
from prowbot.simulator.github.errors import ApiError, check_choice, check_length, check_required, invalid
from prowbot.simulator.github.hub import Hub
from prowbot.simulator.github.records import Account, Comment, Event, Issue, Json, Milestone, Pull, Repo, Review
from prowbot.simulator.github.rest import ISSUE, REPO, Reply, Request, Routes

MAX_TITLE = 256
MAX_ASSIGNEES = 10
MAX_PINNED = 3
STATE_REASONS = ("completed", "not_planned", "duplicate", "reopened")

routes = Routes()


def create(hub: Hub, repo: Repo, actor: Account, title: str, body: str, pull: Pull | None = None) -> Issue:
    _check_texts(title, body)
    number = repo.next_number
    issue = Issue(**hub.stamp(), repo=repo, number=number, author=actor, title=title, body=body, pull=pull)
    repo.issues[number] = issue
    if pull:
        issue.follow_branches()
    hub.announce(issue, actor, "opened")
    return issue


def edit(hub: Hub, issue: Issue, actor: Account, title: str | None, body: str | None) -> None:
    issue.require_author_or(actor, "write")
    title = issue.title if title is None else title
    body = issue.body if body is None else body
    _check_texts(title, body)

    changes = {}
    if title != issue.title:
        changes["title"] = {"from": issue.title}
        hub.log_event(issue, actor, "renamed", rename={"from": issue.title, "to": title})
    if body != issue.body:
        changes["body"] = {"from": issue.body}

    issue.title = title
    issue.body = body
    if changes:
        hub.announce(issue, actor, "edited", changes=changes)


def set_state(hub: Hub, issue: Issue, actor: Account, state: str, reason: str | None = None) -> None:
    issue.require_author_or(actor, "triage")
    check_choice("Issue", "state", state, ("open", "closed"))
    if reason and reason not in STATE_REASONS:
        raise invalid("Issue", "state_reason", "state_reason is not included in the list")
    if state == issue.state:
        return

    if state == "closed":
        close(hub, issue, actor, reason or "completed")
    else:
        _reopen(hub, issue, actor)


def close(hub: Hub, issue: Issue, actor: Account, reason: str = "completed") -> None:
    """Close an issue whatever the actor's rights, as GitHub does after a merge or a branch's deletion."""
    issue.state = "closed"
    issue.closed_at = hub.now()
    if not issue.pull:
        issue.state_reason = reason
    hub.log_event(issue, actor, "closed")
    hub.announce(issue, actor, "closed")


def transfer(hub: Hub, old: Issue, actor: Account, to: Repo) -> Issue:
    """Make the issue anew in another repository, with new ids and its old times. It keeps the labels that exist there.

    GitHub sends `opened` to the new repository, and `transferred` to the old one, in either order.
    """
    old.repo.require(actor, "write")
    to.require(actor, "write")
    if old.pull or to is old.repo or to.owner is not old.repo.owner or (old.repo.private and not to.private):
        raise invalid("Issue", "repository", "the issue cannot be transferred to that repository")

    labels = [to.labels[label.name.lower()] for label in old.labels if label.name.lower() in to.labels]
    new = replace(old, id=hub.new_id(), repo=to, number=to.next_number, labels=labels, milestone=None)
    new.assignees = list(old.assignees)
    new.is_pinned = False
    new.timeline = [
        replace(entry, id=hub.new_id(), issue=new) if isinstance(entry, Comment) else entry for entry in old.timeline
    ]
    to.issues[new.number] = new
    to.comments |= {comment.id: comment for comment in new.comments}
    hub.log_event(new, actor, "transferred")
    _remove(old, successor=new)

    hub.announce(
        new, actor, "opened", changes={"old_issue": shapes.issue(old), "old_repository": shapes.repo(old.repo)}
    )
    hub.announce(old, actor, "transferred", changes={"new_issue": shapes.issue(new), "new_repository": shapes.repo(to)})
    return new


def set_pinned(hub: Hub, issue: Issue, actor: Account, pinned: bool) -> None:
    issue.repo.require(actor, "write")
    if pinned == issue.is_pinned:
        raise ApiError(422, f"The issue is {'already' if pinned else 'not'} pinned")
    if pinned and sum(each.is_pinned for each in issue.repo.issues.values()) >= MAX_PINNED:
        raise ApiError(422, f"Maximum {MAX_PINNED} pinned issues per repository")
    issue.is_pinned = pinned
    hub.announce(issue, actor, "pinned" if pinned else "unpinned")


def delete(hub: Hub, issue: Issue, actor: Account) -> None:
    issue.repo.require(actor, "admin")
    if issue.pull:
        raise invalid("PullRequest", "id", "a pull request cannot be deleted")
    _remove(issue, successor=None)
    hub.announce(issue, actor, "deleted")


def _remove(issue: Issue, successor: Issue | None) -> None:
    repo = issue.repo
    del repo.issues[issue.number]
    repo.removed_issues[issue.number] = successor
    for comment in issue.comments:
        del repo.comments[comment.id]


def assign(hub: Hub, issue: Issue, actor: Account, logins: Iterable[str]) -> None:
    """Add assignees. Anyone who cannot be assigned is dropped without an error."""
    if not issue.repo.allows(actor, "triage"):
        return
    for login in logins:
        account = hub.accounts.get(login.lower())
        if account and _can_take(issue, account):
            issue.assignees.append(account)
            hub.log_event(issue, actor, "assigned", assignee=shapes.user(account))
            hub.announce(issue, actor, "assigned", assignee=shapes.user(account))


def unassign(hub: Hub, issue: Issue, actor: Account, logins: Iterable[str]) -> None:
    if not issue.repo.allows(actor, "triage"):
        return
    for login in logins:
        account = hub.accounts.get(login.lower())
        if account and account in issue.assignees:
            issue.assignees.remove(account)
            hub.log_event(issue, actor, "unassigned", assignee=shapes.user(account))
            hub.announce(issue, actor, "unassigned", assignee=shapes.user(account))


def _check_texts(title: str, body: str) -> None:
    check_required("Issue", "title", title, MAX_TITLE)
    check_length("Issue", "body", body)


def _reopen(hub: Hub, issue: Issue, actor: Account) -> None:
    if issue.is_merged:
        raise invalid("PullRequest", "state", "state cannot be changed. The pull request is merged.")
    if (pull := issue.pull) and not (
        pull.head_ref in pull.head_repo.git.branches and pull.base_ref in issue.repo.git.branches
    ):
        raise invalid("PullRequest", "state", "state cannot be changed. One of its branches has been deleted.")

    issue.state = "open"
    issue.closed_at = None
    if issue.pull:
        issue.follow_branches()
    else:
        issue.state_reason = "reopened"
    hub.log_event(issue, actor, "reopened")
    hub.announce(issue, actor, "reopened")


def _can_take(issue: Issue, account: Account) -> bool:
    if account.type != "User" or account in issue.assignees or len(issue.assignees) >= MAX_ASSIGNEES:
        return False
    has_commented = any(comment.author is account for comment in issue.comments)
    return account in issue.repo.access or account is issue.author or has_commented


def create_milestone(hub: Hub, repo: Repo, title: str, state: str) -> int:
    number = len(repo.milestones) + 1
    repo.milestones[number] = Milestone(**hub.stamp(), number=number, title=title, state=state)
    return number


def set_milestone(hub: Hub, issue: Issue, actor: Account, number: int | None) -> None:
    """Set the milestone, or clear it with None. Without triage access, nothing happens."""
    if number is not None and number not in issue.repo.milestones:
        raise invalid("Issue", "milestone", "milestone is invalid")
    old, new = issue.milestone, issue.repo.milestones[number] if number else None
    if old is new or not issue.repo.allows(actor, "triage"):
        return

    issue.milestone = new
    for action, milestone in (("demilestoned", old), ("milestoned", new)):
        if milestone:
            hub.log_event(issue, actor, action, milestone={"title": milestone.title})
            hub.announce(issue, actor, action, milestone=shapes.milestone(issue.repo, milestone))


@routes.add("GET", REPO + "/issues")
def list_issues(request: Request) -> Reply:
    listed = request.threads()
    if creator := request.call.query.get("creator"):
        listed = [issue for issue in listed if issue.author.login.lower() == creator.lower()]
    if labels := request.call.query.get("labels"):
        wanted = {name.strip().lower() for name in labels.split(",")}
        listed = [issue for issue in listed if wanted <= {label.name.lower() for label in issue.labels}]
    if since := request.call.query.get("since"):
        listed = [issue for issue in listed if issue.updated_at >= datetime.fromisoformat(since)]
    if request.call.query.get("direction") == "asc":
        listed.reverse()
    return request.page(listed, shapes.issue)


@routes.add("POST", REPO + "/issues")
def create_issue(request: Request) -> Reply:
    """Create an issue. Unlike on an existing issue, an unassignable person fails the whole request."""
    hub, repo, actor = request.hub, request.repo, request.actor
    assignees = request.strings("assignees") if repo.allows(actor, "triage") else []
    for login in assignees:
        if hub.accounts.get(login.lower()) not in repo.access:
            raise invalid("Issue", "assignees", f"{login} cannot be assigned to this issue")

    issue = create(hub, repo, actor, request.text("title"), request.optional_text("body"))
    assign(hub, issue, actor, assignees)
    return Reply(201, shapes.issue(issue))


@routes.add("GET", ISSUE)
def get_issue(request: Request) -> Reply:
    return Reply(200, shapes.issue(request.issue))


@routes.add("PATCH", ISSUE)
def update_issue(request: Request) -> Reply:
    if "title" in request.fields:
        edit(request.hub, request.issue, request.actor, request.text("title"), body=None)
    if "body" in request.fields:
        edit(request.hub, request.issue, request.actor, title=None, body=request.optional_text("body"))
    if "milestone" in request.fields:
        set_milestone(request.hub, request.issue, request.actor, request.fields["milestone"])
    if "state" in request.fields:
        reason = request.fields.get("state_reason")
        set_state(request.hub, request.issue, request.actor, request.text("state"), reason)
    return Reply(200, shapes.issue(request.issue))


@routes.add("POST", ISSUE + "/assignees")
def add_assignees(request: Request) -> Reply:
    assign(request.hub, request.issue, request.actor, request.strings("assignees"))
    return Reply(201, shapes.issue(request.issue))


@routes.add("DELETE", ISSUE + "/assignees")
def remove_assignees(request: Request) -> Reply:
    unassign(request.hub, request.issue, request.actor, request.strings("assignees"))
    return Reply(200, shapes.issue(request.issue))


@routes.add("GET", ISSUE + "/timeline")
def list_timeline(request: Request) -> Reply:
    issue = request.issue
    rows = [row for entry in issue.timeline if (row := _timeline_row(issue, entry))]
    return request.page(rows, dict)


def _timeline_row(issue: Issue, entry: Event | Comment | Review | Commit) -> Json | None:
    """Comments on code are left out, and so are commits that a force-push dropped."""
    match entry:
        case Event():
            return shapes.event(issue.repo, entry)
        case Review():
            return shapes.review(entry) | {"event": "reviewed"}
        case Comment(review=None):
            return shapes.comment(entry) | {"event": "commented", "actor": shapes.user(entry.author)}
        case Commit() if entry in issue.as_pull.commits:
            return git_data.commit_json(issue.repo, entry) | {"event": "committed"}
    return None


@routes.add("GET", REPO + "/milestones")
def list_milestones(request: Request) -> Reply:
    state = request.call.query.get("state", "open")
    listed = [milestone for milestone in request.repo.milestones.values() if state in ("all", milestone.state)]
    return request.page(listed, lambda milestone: shapes.milestone(request.repo, milestone))
