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
    head = branches.tip(issue.repo, pull.base_ref)
    for commit in history.between(objects, head, pull.branch_tip):
        tree = merges.merge(objects, commit.parents[0], head, commit.sha)
        head = objects.write_commit(tree, [head], commit.message, commit.author, committer=hub.signature(actor))
    move_head(hub, issue, actor, head)


def move_head(hub: Hub, issue: Issue, actor: Account, after: str) -> None:
    issue.require_author_or(actor, "write")
    pull = issue.as_pull
    objects = issue.repo.git.objects
    if after not in objects.commits:
        raise ApiError(422, f"No commit found for SHA: {after}")

    before = pull.branch_tip
    pull.head_repo.git.set_branch(pull.head_ref, after)
    if issue.state != "open" or after == before:
        return

    issue.follow_branches()
    if history.is_rewrite(objects, before, after):
        hub.log_event(issue, actor, "head_ref_force_pushed", commit_id=after)
    hub.announce(issue, actor, "synchronize", before=before, after=after)


def _small_revision(pull: Pull) -> Files:
    """One more line in a file that is changed already, so that no new owners come into play."""
    line = f"\n# revised after {pull.branch_tip}\n".encode()
    for change in pull.changes:
        if change.status != "removed":
            return {change.path: pull.head_repo.git.objects.blobs[change.sha] + line}
    return {f"{pull.head_ref}.txt": line}
