"""The ways in which people move the branch of a pull request."""

from prowbot.simulator.git import history, merges
from prowbot.simulator.git.objects import Files
from prowbot.simulator.github import branches
from prowbot.simulator.github.errors import ApiError
from prowbot.simulator.github.hub import Hub
from prowbot.simulator.github.records import Account, Issue, Pull


def add_commit(hub: Hub, issue: Issue, actor: Account, files: Files | None) -> None:
    pull = issue.as_pull
    if files is None:
        files = _small_revision(pull)
    sha = branches.write_commit(hub, pull.head_repo, actor, pull.branch_tip, files, "Revise the change")
    move_head(hub, issue, actor, sha)


def squash(hub: Hub, issue: Issue, actor: Account) -> None:
    pull = issue.as_pull
    objects = issue.repo.git.objects
    tree = objects.commits[pull.branch_tip].tree
    message = f"{issue.title}\n\nSquashed from {pull.branch_tip}."
    move_head(hub, issue, actor, objects.write_commit(tree, [pull.fork_point], message, hub.signature(actor)))


def rebase(hub: Hub, issue: Issue, actor: Account) -> None:
    pull = issue.as_pull
    objects = issue.repo.git.objects
    base = branches.tip(issue.repo, pull.base_ref)
    commits = history.between(objects, base, pull.branch_tip)
    move_head(hub, issue, actor, merges.replay(objects, commits, base, hub.signature(actor)))


def merge_base_into(hub: Hub, issue: Issue, actor: Account) -> None:
    pull = issue.as_pull
    objects = issue.repo.git.objects
    head = pull.branch_tip
    base = branches.tip(issue.repo, pull.base_ref)
    if not history.between(objects, head, base):
        raise ApiError(422, "There are no new commits on the base branch.")
    try:
        tree = merges.merge(objects, history.merge_base(objects, head, base), head, base)
    except merges.Conflict as conflict:
        raise ApiError(422, f"There is a merge conflict between base and head in {conflict}") from None

    message = f"Merge branch '{pull.base_ref}' into {pull.head_ref}"
    move_head(hub, issue, actor, objects.write_commit(tree, [head, base], message, hub.signature(actor)))


def move_head(hub: Hub, issue: Issue, actor: Account, after: str) -> None:
    pull = issue.as_pull
    is_invited = pull.maintainer_can_modify and issue.repo.allows(actor, "write")
    if not is_invited:
        pull.head_repo.require(actor, "write")
    if after not in issue.repo.git.objects.commits:
        raise ApiError(422, f"No commit found for SHA: {after}")
    branches.move(hub, pull.head_repo, actor, pull.head_ref, after)


def _small_revision(pull: Pull) -> Files:
    """One more line in a file that is changed already, so that no new owners come into play."""
    line = f"\n# revised after {pull.branch_tip}\n".encode()
    for change in pull.changes:
        if change.status != "removed":
            return {change.path: pull.head_repo.git.objects.blobs[change.sha] + line}
    return {f"{pull.head_ref}.txt": line}
