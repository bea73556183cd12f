"""The routes that read git objects, and the one that deletes a branch."""

import base64
from urllib.parse import quote

from prowbot.simulator.github import branches, git_shapes
from prowbot.simulator.github.boilerplate import node_id
from prowbot.simulator.github.errors import ApiError, found
from prowbot.simulator.github.records import Json, Repo
from prowbot.simulator.github.rest import REPO, Reply, Request, Route


def get_branch_ref(request: Request) -> Reply:
    repo, branch = request.repo, request.args["branch"]
    return Reply(200, _ref(repo, f"refs/heads/{branch}", found(repo.git.branches.get(branch))))


def list_matching_refs(request: Request) -> Reply:
    """List the branches and tags whose names start with the rest of the path, such as `tags/v1`."""
    repo, git = request.repo, request.repo.git
    refs = {f"refs/heads/{name}": sha for name, sha in git.branches.items()}
    tags = [file for file in (git.path / "refs" / "tags").rglob("*") if file.is_file()]
    refs |= {file.relative_to(git.path).as_posix(): file.read_text().strip() for file in tags}
    matching = sorted(ref for ref in refs if ref.startswith(f"refs/{request.args['name']}"))
    return Reply(200, [_ref(repo, ref, refs[ref]) for ref in matching])


def _ref(repo: Repo, ref: str, sha: str) -> Json:
    tip = {"type": "commit", "sha": sha, "url": f"{repo.url}/git/commits/{sha}"}
    return {"ref": ref, "node_id": node_id("Ref", ref), "url": f"{repo.url}/git/{quote(ref)}", "object": tip}


def delete_branch_ref(request: Request) -> Reply:
    repo, branch = request.repo, request.args["branch"]
    repo.require(request.actor, "write")
    if branch not in repo.git.branches:
        raise ApiError(422, "Reference does not exist")
    if repo.required_contexts.get(branch):
        raise ApiError(422, "Cannot delete this protected branch")
    branches.delete(request.hub, repo, request.actor, branch)
    return Reply(204)


def get_commit(request: Request) -> Reply:
    commit = found(request.repo.git.objects.commits.get(request.args["sha"]))
    return Reply(200, git_shapes.commit(request.repo, commit))


def get_tree(request: Request) -> Reply:
    """Takes a commit's sha too. Any value of `recursive`, even "false", switches it on."""
    objects = request.repo.git.objects
    sha = request.args["sha"]
    tree = objects.commits[sha].tree if sha in objects.commits else sha
    entries = list(found(objects.trees.get(tree)).items())

    truncated = False
    if "recursive" in request.call.query:
        everything = list(objects.walk(tree))
        entries = everything[: request.hub.tree_limit]
        truncated = len(entries) < len(everything)

    rows = [git_shapes.tree_entry(objects, path, entry) for path, entry in entries]
    return Reply(
        200, {"sha": tree, "url": f"{request.repo.url}/git/trees/{tree}", "tree": rows, "truncated": truncated}
    )


def get_blob(request: Request) -> Reply:
    sha = request.args["sha"]
    data = found(request.repo.git.objects.blobs.get(sha))
    content = base64.encodebytes(data).decode()
    identity = {"sha": sha, "node_id": node_id("Blob", sha), "url": f"{request.repo.url}/git/blobs/{sha}"}
    return Reply(200, identity | {"size": len(data), "encoding": "base64", "content": content})


ROUTES = (
    Route("GET", REPO + "/git/ref/heads/{branch}", get_branch_ref),
    Route("GET", REPO + "/git/matching-refs/{name}", list_matching_refs),
    Route("DELETE", REPO + "/git/refs/heads/{branch}", delete_branch_ref),
    Route("GET", REPO + "/git/commits/{sha}", get_commit),
    Route("GET", REPO + "/git/trees/{sha}", get_tree),
    Route("GET", REPO + "/git/blobs/{sha}", get_blob),
)
