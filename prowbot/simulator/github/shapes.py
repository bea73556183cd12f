"""The JSON that GitHub sends for people, issues and pull requests: only the fields that a client reads."""

import json
from datetime import datetime
from urllib.parse import quote

from prowbot.simulator.git.bare import DEFAULT_BRANCH
from prowbot.simulator.github.records import (
    Account,
    Comment,
    Event,
    Issue,
    Json,
    Label,
    Milestone,
    Reaction,
    Record,
    Repo,
    Review,
    Team,
)


def encode(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def time(moment: datetime | None) -> str | None:
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ") if moment else None


def user(account: Account) -> Json:
    return {
        "id": account.id,
        "login": account.login,
        "type": account.type,
        "url": account.url,
        "html_url": account.html_url,
    }


def team(record: Team) -> Json:
    return {"id": record.id, "name": record.name, "slug": record.slug, "url": f"{record.org.url}/teams/{record.slug}"}


def repo(record: Repo) -> Json:
    return {
        "id": record.id,
        "name": record.name,
        "full_name": record.full_name,
        "owner": user(record.owner),
        "private": record.private,
        "fork": record.parent is not None,
        "allow_forking": record.allow_forking,
        "default_branch": DEFAULT_BRANCH,
        "clone_url": record.clone_url,
        "url": record.url,
        "html_url": record.html_url,
    }


def label(home: Repo, record: Label) -> Json:
    return {
        "id": record.id,
        "name": record.name,
        "color": record.color,
        "description": record.description,
        "url": f"{home.url}/labels/{quote(record.name)}",
    }


def milestone(record: Milestone) -> Json:
    return {"id": record.id, "number": record.number, "title": record.title, "state": record.state}


def issue(record: Issue) -> Json:
    shape = _thread(record) | {
        "url": f"{record.repo.url}/issues/{record.number}",
        "state_reason": record.state_reason,
        "comments": len(record.comments),
    }
    if record.pull:
        shape["draft"] = record.pull.draft
        shape["pull_request"] = {
            "url": f"{record.repo.url}/pulls/{record.number}",
            "html_url": record.html_url,
            "merged_at": time(record.pull.merged_at),
        }
    return shape


def simple_pull(record: Issue) -> Json:
    """The shape in lists and in review webhooks, which has no `merged` and no counts."""
    details = record.as_pull
    return _thread(record) | {
        "id": details.id,
        "url": f"{record.repo.url}/pulls/{record.number}",
        "issue_url": f"{record.repo.url}/issues/{record.number}",
        "draft": details.draft,
        "head": _branch(details.head_repo, details.head_ref, details.head_sha),
        "base": _branch(record.repo, details.base_ref, details.base_sha),
        "requested_reviewers": [user(asked) for asked in details.reviewers if isinstance(asked, Account)],
        "requested_teams": [team(asked) for asked in details.reviewers if isinstance(asked, Team)],
        "merged_at": time(details.merged_at),
        "merge_commit_sha": details.merge_sha,
    }


def pull(record: Issue) -> Json:
    details = record.as_pull
    return simple_pull(record) | {
        "merged": record.is_merged,
        "merged_by": user(details.merged_by) if details.merged_by else None,
        "maintainer_can_modify": details.maintainer_can_modify,
        "comments": len(record.comments),
        "review_comments": len(record.code_comments),
        "commits": len(details.commits),
        "additions": sum(change.additions for change in details.changes),
        "deletions": sum(change.deletions for change in details.changes),
        "changed_files": len(details.changes),
    }


def comment(record: Comment) -> Json:
    kind = "pulls" if record.review else "issues"
    shape = _identity(record) | {
        "user": user(record.author),
        "body": record.body,
        "url": f"{record.issue.repo.url}/{kind}/comments/{record.id}",
        "html_url": record.html_url,
    }
    if record.review:
        shape |= {"pull_request_review_id": record.review.id, "commit_id": record.review.commit, "path": record.path}
    return shape


def review(record: Review) -> Json:
    """As webhooks and the timeline have it, with the state in lower case."""
    return {
        "id": record.id,
        "user": user(record.author),
        "body": record.body or None,
        "state": record.state,
        "commit_id": record.commit,
        "submitted_at": time(record.created_at),
        "html_url": record.html_url,
    }


def reaction(record: Reaction) -> Json:
    return {
        "id": record.id,
        "user": user(record.author),
        "content": record.content,
        "created_at": time(record.created_at),
    }


def event(record: Event) -> Json:
    return {
        "id": record.id,
        "event": record.name,
        "actor": user(record.actor),
        "created_at": time(record.created_at),
        **record.details,
    }


def _identity(record: Record) -> Json:
    return {"id": record.id, "created_at": time(record.created_at), "updated_at": time(record.updated_at)}


def _thread(record: Issue) -> Json:
    return _identity(record) | {
        "number": record.number,
        "title": record.title,
        "body": record.body or None,
        "user": user(record.author),
        "state": record.state,
        "closed_at": time(record.closed_at),
        "labels": [label(record.repo, applied) for applied in record.labels],
        "assignees": [user(assignee) for assignee in record.assignees],
        "milestone": milestone(record.milestone) if record.milestone else None,
        "html_url": record.html_url,
    }


def _branch(home: Repo, ref: str, sha: str) -> Json:
    return {"label": f"{home.owner.login}:{ref}", "ref": ref, "sha": sha, "user": user(home.owner), "repo": repo(home)}
