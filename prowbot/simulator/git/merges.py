"""Three-way merges of commits. Real git is started only when both sides changed the same file."""

import os
from collections.abc import Iterable

from prowbot.simulator.git.diffs import edits
from prowbot.simulator.git.loading import load_tree
from prowbot.simulator.git.objects import Commit, Objects, Signature
from prowbot.simulator.git.program import git


class Conflict(Exception):
    """Both sides changed the same part of the named files."""


def merge(objects: Objects, base: str, ours: str, theirs: str) -> str:
    """The tree that has both sides' changes since `base`."""
    their_files = {path: new for path, (_, new) in edits(objects, base, theirs).items()}
    if their_files.keys() & edits(objects, base, ours).keys():
        return _merge_with_git(objects, base, ours, theirs)
    return objects.write_tree(their_files, onto=objects.commits[ours].tree)


def replay(objects: Objects, commits: Iterable[Commit], onto: str, committer: Signature) -> str:
    """Rebase, and return the new tip. As in git, merge commits and changes that are there already are dropped."""
    for commit in commits:
        if len(commit.parents) == 1:
            tree = merge(objects, commit.parents[0], onto, commit.sha)
            if tree != objects.commits[onto].tree or is_empty(objects, commit):
                onto = objects.write_commit(tree, [onto], commit.message, commit.author, committer)
    return onto


def is_empty(objects: Objects, commit: Commit) -> bool:
    return commit.tree == objects.commits[commit.parents[0]].tree


def _merge_with_git(objects: Objects, base: str, ours: str, theirs: str) -> str:
    # Before 2.40, git cannot be told the merge base, so each side becomes a child of it.
    sides = [objects.commits[sha] for sha in (ours, theirs)]
    children = [objects.write_commit(side.tree, [base], side.message, side.author) for side in sides]
    options = ["--write-tree", "--name-only", "--no-messages", "-z"]
    objects.show_to_git()
    result = git("merge-tree", *options, *children, GIT_DIR=str(objects.path.parent))
    if not result.stdout:
        raise RuntimeError(f"git could not merge: {result.stderr!r}")

    tree, *conflicts = os.fsdecode(result.stdout).removesuffix("\0").split("\0")
    if result.returncode:
        raise Conflict(", ".join(conflicts))
    load_tree(objects, tree)
    return tree
