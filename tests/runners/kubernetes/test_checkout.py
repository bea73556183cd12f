"""The checkout container's script, run with the real sh and git."""

import asyncio
import os
import subprocess
from base64 import b64encode
from dataclasses import replace

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from prowbot.model.runs import Checkout, PullToTest
from prowbot.runners.kubernetes.manifest import CONFLICT, checkout_command

ALONE = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def git(folder, *arguments):
    command = ["git", "-c", "user.name=Alice", "-c", "user.email=alice@example.com", *arguments]
    return subprocess.check_output(command, cwd=folder, env=ALONE, text=True).strip()


class Origin:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True)
        git(folder, "init", "-q", "-b", "main")
        self.commit("README", "one")

    def commit(self, path, text):
        (self.folder / path).write_text(text)
        git(self.folder, "add", path)
        git(self.folder, "commit", "-qm", path)
        return git(self.folder, "rev-parse", "HEAD")

    def pull(self, number, path, text):
        git(self.folder, "switch", "-q", "--detach")
        sha = self.commit(path, text)
        git(self.folder, "update-ref", f"refs/pull/{number}/head", sha)
        git(self.folder, "switch", "-q", "main")
        return PullToTest(number=number, sha=sha, author="alice", title="x", head_ref="x")


@pytest.fixture
def origin(tmp_path):
    return Origin(tmp_path / "acme/api")


@pytest.fixture
def check_out(tmp_path):
    def check_out(*checkouts, into="go", status=0, env=()):
        command = checkout_command(checkouts, lambda repo: f"file://{tmp_path}/{repo}", str(tmp_path / into))
        done = subprocess.run(command, cwd=tmp_path, env=ALONE | dict(env), capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return tmp_path / into / "src" / checkouts[0].path

    return check_out


@pytest.mark.parametrize("depth", [0, 1])
def test_pull_requests_are_merged_into_the_pinned_base_reproducibly(origin, check_out, depth):
    pulls = (origin.pull(1, "a", "a"), origin.pull(2, "b", "b"))
    base = origin.commit("base", "x")
    origin.commit("later", "x")
    checkout = Checkout(repo="acme/api", base_ref="main", base_sha=base, pulls=pulls, clone_depth=depth)

    work, again = check_out(checkout), check_out(checkout, into="again", env={"TZ": "JST-9"})

    assert git(work, "ls-files").split() == ["README", "a", "b", "base"]
    assert git(work, "rev-parse", "HEAD~2", "HEAD~^2", "HEAD^2").split() == [base, pulls[0].sha, pulls[1].sha]
    times = [int(each) for each in git(work, "log", "--first-parent", "-3", "--format=%ct").split()]
    assert times == [times[2] + 2, times[2] + 1, times[2]]
    assert (
        git(work, "log", "-1", "--format=%cn <%ce> %B") == f"prowbot <prowbot@localhost> Merge commit '{pulls[1].sha}'"
    )
    assert git(work, "rev-parse", "HEAD") == git(again, "rev-parse", "HEAD")
    assert (git(work, "branch", "--show-current"), git(work, "remote"), git(work, "status", "-s")) == ("main", "", "")


def test_a_pull_request_without_a_commit_is_taken_at_its_head(origin, check_out):
    pull = replace(origin.pull(1, "a", "a"), sha="")

    assert (check_out(Checkout(repo="acme/api", base_ref="main", pulls=(pull,))) / "a").exists()


def test_a_conflict_has_its_own_exit_code(origin, check_out):
    pull = origin.pull(1, "README", "theirs")
    origin.commit("README", "ours")

    check_out(Checkout(repo="acme/api", base_ref="main", pulls=(pull,)), status=CONFLICT)


def test_a_missing_branch_is_no_conflict(origin, check_out):
    check_out(Checkout(repo="acme/api", base_ref="gone"), status=128)


@pytest.mark.parametrize("name", ["$(touch${IFS}x);`id`'\"", "--upload-pack=false", "release/1.0"])
def test_names_stay_names(origin, check_out, name):
    git(origin.folder, "update-ref", f"refs/heads/{name}", "HEAD")

    work = check_out(Checkout(repo="acme/api", base_ref=name, path_alias=f"a b/{name}"))

    assert git(work, "symbolic-ref", "HEAD") == f"refs/heads/{name}"
    assert (work / "README").read_text() == "one"


@pytest.mark.parametrize("depth", [0, 1])
def test_a_tag_and_an_extra_repository(origin, check_out, tmp_path, depth):
    origin.commit("README", "tagged")
    git(origin.folder, "tag", "-am", "v1", "v1")
    origin.commit("README", "later")
    Origin(tmp_path / "acme/tools")

    work = check_out(
        Checkout(repo="acme/api", base_ref="v1", is_tag=True, clone_depth=depth),
        Checkout(repo="acme/tools", base_ref="main", path_alias="tools.test/x"),
    )

    assert git(work, "describe") == "v1"
    assert git(work, "rev-list", "--count", "HEAD") == ("1" if depth else "2")
    assert (tmp_path / "go/src/tools.test/x/README").exists()


@pytest.mark.parametrize("skip", [False, True])
def test_submodules_follow_unless_skipped(origin, check_out, tmp_path, skip):
    Origin(tmp_path / "acme/library")
    git(origin.folder, "-c", "protocol.file.allow=always", "submodule", "-q", "add", "../library")
    origin.commit("README", "two")

    work = check_out(
        Checkout(repo="acme/api", base_ref="main", skip_submodules=skip), env={"GIT_ALLOW_PROTOCOL": "file"}
    )

    assert (work / "library/README").exists() is not skip


@pytest.mark.parametrize(
    ("on_github", "path", "is_offered"),
    [(True, "/a/b", True), (True, "/A/Allowed.git", True), (True, "/a/private", False), (False, "/a/b", False)],
)
async def test_the_token_is_offered_to_github_alone_for_allowed_repositories(tmp_path, on_github, path, is_offered):
    offered = set()

    async def challenge(request):
        offered.add(request.headers.get("Authorization"))
        return web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="x"'})

    (tmp_path / "token").write_text("hunter2\n")
    async with RawTestServer(challenge) as github, RawTestServer(challenge) as other:
        checkout = Checkout(repo="a/b", base_ref="main", clone_uri=str((github if on_github else other).make_url(path)))
        command = checkout_command(
            [checkout],
            lambda repo: str(github.make_url(f"/{repo}")),
            str(tmp_path),
            str(tmp_path / "token"),
            ["a/allowed"],
        )
        await asyncio.to_thread(subprocess.run, command, env=ALONE, capture_output=True)

    token = f"Basic {b64encode(b'x-access-token:hunter2').decode()}"
    assert offered == ({None, token} if is_offered else {None})
