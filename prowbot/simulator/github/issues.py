"""GitHub's rules for opening, editing, closing and assigning issues and pull requests, and for removing issues."""

from collections.abc import Iterable
from dataclasses import replace

from prowbot.simulator.github import shapes
from prowbot.simulator.github.errors import ApiError, check_length, check_required, invalid
from prowbot.simulator.github.hub import Hub
from prowbot.simulator.github.records import Account, Comment, Issue, Pull, Repo

MAX_TITLE = 256
MAX_ASSIGNEES = 10
MAX_PINNED = 3
STATE_REASONS = ("completed", "not_planned", "duplicate", "reopened")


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
    if state not in ("open", "closed"):
        raise invalid("Issue", "state", "state is not included in the list")
    if reason and reason not in STATE_REASONS:
        raise invalid("Issue", "state_reason", "state_reason is not included in the list")
    if state == issue.state:
        return

    if state == "closed":
        close(hub, issue, actor, reason or "completed")
    else:
        _reopen(hub, issue, actor)


def close(hub: Hub, issue: Issue, actor: Account, reason: str = "completed") -> None:
    """Close it whatever the actor's rights, as GitHub does in consequence of something else."""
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
    """Whoever cannot be assigned is dropped without an error."""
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
