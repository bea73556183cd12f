"""The JSON that GitHub sends for commits, trees and diffs."""

from prowbot.simulator.git import diffs
from prowbot.simulator.git.objects import SUBMODULE, Commit, Entry, Objects, Signature
from prowbot.simulator.github import shapes
from prowbot.simulator.github.records import Json, Repo


def commit(repo: Repo, record: Commit) -> Json:
    return {
        "sha": record.sha,
        "message": record.message,
        "author": _signature(record.author),
        "committer": _signature(record.committer),
        "tree": {"sha": record.tree},
        "parents": [{"sha": parent} for parent in record.parents],
        "url": f"{repo.url}/git/commits/{record.sha}",
        "html_url": f"{repo.html_url}/commit/{record.sha}",
    }


def pushed_commit(objects: Objects, record: Commit) -> Json:
    """A commit in a `push` webhook, where a rename is a removal and an addition."""
    parent = record.parents[0] if record.parents else None
    edits = sorted(diffs.edits(objects, parent, record.sha).items())
    return {
        "id": record.sha,
        "tree_id": record.tree,
        "message": record.message,
        "timestamp": shapes.time(record.committer.at),
        "added": [path for path, (old, _) in edits if not old],
        "removed": [path for path, (_, new) in edits if not new],
        "modified": [path for path, (old, new) in edits if old and new],
    }


def changed_file(change: diffs.Change) -> Json:
    shape = {
        "sha": change.sha,
        "filename": change.path,
        "status": change.status,
        "additions": change.additions,
        "deletions": change.deletions,
        "changes": change.additions + change.deletions,
    }
    if change.patch:
        shape["patch"] = change.patch
    if change.previous_path:
        shape["previous_filename"] = change.previous_path
    return shape


def tree_entry(objects: Objects, path: str, entry: Entry) -> Json:
    shape = {"path": path, "mode": entry.mode.zfill(6), "sha": entry.sha}
    if entry.is_directory:
        return shape | {"type": "tree"}
    if entry.mode == SUBMODULE:
        return shape | {"type": "commit"}
    return shape | {"type": "blob", "size": len(objects.blobs[entry.sha])}


def _signature(signature: Signature) -> Json:
    return {"name": signature.name, "email": signature.email, "date": shapes.time(signature.at)}
