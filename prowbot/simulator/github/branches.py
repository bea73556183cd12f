"""Commits to a repository's own branches, and their `push` webhooks."""

from prowbot.simulator.git import history
from prowbot.simulator.git.objects import Files
from prowbot.simulator.github import git_shapes
from prowbot.simulator.github.errors import not_found
from prowbot.simulator.github.hub import Hub
from prowbot.simulator.github.records import Account, Repo


def tip(repo: Repo, branch: str) -> str:
    if branch not in repo.git.branches:
        raise not_found(f"{repo.full_name} has no branch {branch}")
    return repo.git.branches[branch]


def write_commit(hub: Hub, repo: Repo, actor: Account, parent: str, files: Files, message: str) -> str:
    """A commit that no branch points to yet."""
    objects = repo.git.objects
    tree = objects.write_files(files, onto=objects.commits[parent].tree)
    return objects.write_commit(tree, [parent], message, hub.signature(actor))


def commit(hub: Hub, repo: Repo, actor: Account, files: Files, branch: str) -> str:
    repo.require(actor, "write")
    sha = write_commit(hub, repo, actor, tip(repo, branch), files, f"Update {branch}")
    move(hub, repo, actor, branch, sha)
    return sha


def move(hub: Hub, repo: Repo, actor: Account, branch: str, after: str) -> None:
    objects = repo.git.objects
    before = tip(repo, branch)
    repo.git.set_branch(branch, after)

    payload = {
        "ref": f"refs/heads/{branch}",
        "before": before,
        "after": after,
        "created": False,
        "deleted": False,
        "forced": history.is_rewrite(objects, before, after),
        "commits": [git_shapes.pushed_commit(objects, pushed) for pushed in history.between(objects, before, after)],
        "head_commit": git_shapes.pushed_commit(objects, objects.commits[after]),
        "pusher": {"name": actor.login},
    }
    hub.emit("push", repo, actor, payload)
