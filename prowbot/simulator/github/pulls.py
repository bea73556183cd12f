"""GitHub's rules for proposing, retargeting and merging pull requests."""

from prowbot.simulator.git import history, merges
from prowbot.simulator.git.objects import Files
from prowbot.simulator.github import branches, issues
from prowbot.simulator.github.errors import ApiError, invalid
from prowbot.simulator.github.hub import Hub
from prowbot.simulator.github.records import Account, Issue, Pull, Repo


def propose(hub: Hub, repo: Repo, actor: Account, files: Files | None, message: str, base: str) -> Pull:
    """Put one commit on a new branch of the actor's fork, ready to be opened as a pull request."""
    branch = f"change-{len(repo.issues) + 1}"
    if files is None:
        files = {f"{branch}.txt": f"{branch}\n"}

    fork = hub.fork(repo, actor)
    head = branches.write_commit(hub, fork, actor, branches.tip(repo, base), files, message)
    fork.git.set_branch(branch, head)
    return Pull(id=hub.new_id(), head_repo=fork, head_ref=branch, base_ref=base)


def retarget(hub: Hub, issue: Issue, actor: Account, base: str) -> None:
    issue.require_author_or(actor, "write")
    pull = issue.as_pull
    if issue.state != "open":
        raise invalid("PullRequest", "base", "Cannot change the base branch of a closed pull request.")
    if base not in issue.repo.git.branches:
        raise invalid("PullRequest", "base", f"Proposed base branch '{base}' was not found")
    if base == pull.base_ref:
        return

    changes = {"base": {"ref": {"from": pull.base_ref}, "sha": {"from": pull.base_sha}}}
    pull.base_ref = base
    issue.follow_branches()
    hub.log_event(issue, actor, "base_ref_changed")
    hub.announce(issue, actor, "edited", changes=changes)


def set_draft(hub: Hub, issue: Issue, actor: Account, draft: bool) -> None:
    issue.require_author_or(actor, "write")
    if draft != issue.as_pull.draft:
        issue.as_pull.draft = draft
        hub.log_event(issue, actor, "convert_to_draft" if draft else "ready_for_review")
        hub.announce(issue, actor, "converted_to_draft" if draft else "ready_for_review")


def merge(hub: Hub, issue: Issue, actor: Account) -> None:
    issue.repo.require(actor, "write")
    pull = issue.as_pull
    if issue.state != "open" or pull.draft:
        raise ApiError(405, "Pull Request is not mergeable")

    objects = issue.repo.git.objects
    base = branches.tip(issue.repo, pull.base_ref)
    try:
        tree = merges.merge(objects, history.merge_base(objects, base, pull.head_sha), base, pull.head_sha)
    except merges.Conflict as conflict:
        raise ApiError(405, f"Pull Request has a merge conflict in {conflict}") from None

    message = f"Merge pull request #{issue.number} from {pull.head_repo.owner.login}/{pull.head_ref}\n\n{issue.title}"
    pull.merge_sha = objects.write_commit(tree, [base, pull.head_sha], message, hub.signature(actor))
    pull.merged_at = hub.now()
    pull.merged_by = actor

    hub.log_event(issue, actor, "merged", commit_id=pull.merge_sha)
    issues.set_state(hub, issue, actor, "closed")
    branches.move(hub, issue.repo, actor, pull.base_ref, pull.merge_sha)
