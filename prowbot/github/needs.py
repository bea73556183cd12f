"""What prowbot needs of GitHub. The App's manifest, the doctor and the docs all follow this list."""

from collections.abc import Mapping
from typing import NamedTuple


class Permission(NamedTuple):
    name: str
    level: str
    purpose: str


PERMISSIONS = (
    Permission("actions", "write", "Rerun workflows, and approve those that wait"),
    Permission("checks", "write", "Read check runs, and override them"),
    Permission("contents", "write", "Read OWNERS, push cherry-picks, merge"),
    Permission("issues", "write", "Comment, label, assign, close"),
    Permission("members", "read", "Tell who belongs to the organisation and its teams"),
    Permission("metadata", "read", "Tell who has access to a repository"),
    Permission("pull_requests", "write", "Comment, label, ask for reviews, open cherry-picks"),
    Permission("statuses", "write", "Report jobs"),
    Permission("workflows", "write", "Push a cherry-pick that changes a workflow"),
)
EVENTS = (
    "check_run",
    "check_suite",
    "issue_comment",
    "issues",
    "label",
    "member",
    "membership",
    "organization",
    "pull_request",
    "pull_request_review",
    "pull_request_review_comment",
    "push",
    "repository",
    "status",
    "team",
    "team_add",
    "workflow_run",
)
# Each scope that a classic token needs, with those that include it.
SCOPES = {"repo": {"repo"}, "read:org": {"read:org", "write:org", "admin:org"}, "workflow": {"workflow"}}

_LEVELS = ("read", "write", "admin")


def lacking(granted: Mapping[str, str], is_org: bool = True) -> list[Permission]:
    """A personal account has no members, so its installation has no right to them."""
    needed = [each for each in PERMISSIONS if is_org or each.name != "members"]
    return [each for each in needed if granted.get(each.name) not in _LEVELS[_LEVELS.index(each.level) :]]
