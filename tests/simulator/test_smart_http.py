"""Real git as the client."""

import asyncio
import base64
import os
from datetime import timedelta
from random import Random

import pytest


class GitFailed(Exception):
    pass


class Clone:
    def __init__(self, path, token):
        self.path = path
        self.token = token

    async def git(self, *arguments):
        options = ["-c", "user.name=Zoë", "-c", "user.email=zoe@example.com", "-c", "protocol.version=2"]
        if self.token:
            credentials = base64.b64encode(f"x-access-token:{self.token}".encode()).decode()
            options += ["-c", f"http.extraHeader=Authorization: Basic {credentials}"]
        process = await asyncio.create_subprocess_exec(
            *["git", *options, *arguments],
            cwd=self.path,
            env={"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "GIT_TERMINAL_PROMPT": "0"},
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        output, errors = await process.communicate()
        if process.returncode:
            raise GitFailed(errors.decode())
        return output.decode().strip()

    async def commit(self, files, message="Change it"):
        for name, content in files.items():
            (self.path / name).write_bytes(content)
        await self.git("add", "--all")
        await self.git("commit", "--message", message)
        return await self.git("rev-parse", "HEAD")


@pytest.fixture
async def clone(github, repo, tmp_path):
    clone = Clone(tmp_path / "clone", github.token)
    clone.path.mkdir()
    await clone.git("clone", repo.clone_url, ".")
    return clone


async def test_anyone_can_fetch_a_pull_request_and_nobody_can_push_to_its_ref(github, repo, alice, clone):
    pull = await alice.open_pull(repo)
    with pytest.raises(GitFailed, match="deny updating a hidden ref"):
        await clone.git("push", "--force", "origin", "HEAD:refs/pull/1/head")
    github.calls.clear()

    clone.token = None
    await clone.git("fetch", repo.clone_url.removesuffix(".git"), "refs/pull/1/head")

    assert await clone.git("rev-parse", "FETCH_HEAD") == pull.head_sha
    assert [call.route for call in github.calls] == ["git fetch", "git fetch refs", "git fetch pack"]
    assert not any(call.is_write for call in github.calls)


async def test_pushed_commits_can_be_listed_and_merged(github, read, repo, alice, clone):
    files = {"README.md": b"zero\none\ntwo\n", "large": Random(1).randbytes(1_200_000), 'odd "é"\n': b"a\r\n"}
    await clone.commit(files, "First\n\nWith a body.")
    await clone.commit({f"{number}.txt": b"%d" % number for number in range(120)}, "Second")
    await clone.git("push", "origin", "HEAD:refs/heads/topic")

    pull = await alice.open_pull(repo, head="topic")
    await alice.commit(repo, {"README.md": "one\ntwo\nthree\n"})
    await alice.merge(pull, method="rebase")

    assert [call.route for call in github.calls if call.is_write] == ["git push"]
    assert (await read("pulls/1"))["changed_files"] == 123
    assert repo.files("topic").items() >= files.items()
    assert repo.files("main")["README.md"] == b"zero\none\ntwo\nthree\n"
    second, first, *_ = repo.log("main")
    assert (first.message, second.message) == ("First\n\nWith a body.", "Second")
    assert (first.author.name, first.committer.name) == ("Zoë", "alice")
    await clone.git("-c", "fetch.fsckObjects=true", "fetch")


async def test_a_push_sends_the_webhooks_of_any_branch_move(github, repo, alice, clone, receiver):
    first = await clone.commit({"a": b"1"})
    await clone.git("push", "origin", "HEAD:refs/heads/pick/1")
    pull = await alice.open_pull(repo, head="pick/1")
    second = await clone.commit({"a": b"2"})
    await clone.git("push", "origin", "HEAD:refs/heads/pick/1")
    await clone.git("push", "origin", ":pick/1")
    await github.settle()

    assert [action or event for event, action in receiver.events] == [
        *["push", "opened"],
        *["push", "synchronize"],
        *["push", "closed"],
    ]
    created, _, _, synchronized, deleted, _ = receiver.payloads
    assert (created["created"], [commit["id"] for commit in created["commits"]]) == (True, [first])
    assert (synchronized["before"], synchronized["after"]) == (first, second)
    assert (deleted["deleted"], pull.state, list(repo.branches)) == (True, "closed", ["main"])


async def test_the_bot_proposes_from_its_fork_and_a_maintainer_pushes_there(github, api, repo, alice, clone, receiver):
    fork = repo.fork(github.person(github.bot_login), name="gadget")
    async with api.post("forks") as response:
        assert (response.status, (await response.json())["clone_url"]) == (202, fork.clone_url)
    await clone.commit({"a": b"1"})
    await clone.git("push", fork.clone_url, "HEAD:refs/heads/pick")
    await api.post("pulls", json={"title": "Pick", "head": "ci-robot:pick", "base": "main"}, raise_for_status=True)

    [pull] = repo.threads
    await alice.push(pull, {"a": "2"})

    assert (pull.author, pull.head_repo, pull.head_ref, pull.base) == ("ci-robot", "ci-robot/gadget", "pick", "main")
    assert receiver.events == [("pull_request", "opened"), ("pull_request", "synchronize")]
    with pytest.raises(GitFailed, match="fetch first"):
        await clone.git("push", fork.clone_url, "HEAD:refs/heads/pick")


async def test_a_push_needs_a_live_token_with_write_access(github, repo, clone, clock):
    elsewhere = github.create_repo("other/thing")
    app = github.register_app("prowbot")
    sha = await clone.commit({"a": b"1"})

    repo.add_collaborator(github.person(github.bot_login), "read")
    with pytest.raises(GitFailed, match="denied to ci-robot"):
        await clone.git("push")
    clone.token = None
    with pytest.raises(GitFailed, match="could not read Username"):
        await clone.git("push")
    clone.token = app.mint_token(elsewhere.record.org, clock.now()).secret
    with pytest.raises(GitFailed, match="denied to prowbot"):
        await clone.git("push")

    clone.token = app.mint_token(repo.record.org, clock.now()).secret
    await clone.git("push")
    assert repo.tip() == sha

    clock.advance(timedelta(hours=1))
    with pytest.raises(GitFailed):
        await clone.git("fetch")
    assert github.calls[-1].status == 401


async def test_a_hook_refuses_pushes_until_it_is_taken_away(repo, clone):
    sha = await clone.commit({"a": b"1"})

    repo.refuse_pushes("it's $protected")
    with pytest.raises(GitFailed, match=r"(?s)remote: error: it's \$protected.*remote rejected.*hook declined"):
        await clone.git("push")
    assert repo.tip() != sha

    repo.refuse_pushes(None)
    await clone.git("push")
    assert repo.tip() == sha


async def test_git_requests_can_fail_and_be_held(github, repo, clone):
    github.fail(503, route="git fetch", times=1)
    with pytest.raises(GitFailed, match="503"):
        await clone.git("fetch")
    await clone.git("fetch")

    github.fail(502, route="git push", times=1, takes_effect=True)
    with pytest.raises(GitFailed, match="502"):
        await clone.git("push", "origin", "HEAD:refs/heads/unanswered")
    assert "unanswered" in repo.branches

    before, after = github.pause(route="git push"), github.pause(route="git push", after_effect=True)
    push = asyncio.create_task(clone.git("push", "origin", "HEAD:refs/heads/held"))
    await before.reached()
    assert "held" not in repo.branches
    before.release()
    await after.reached()
    assert "held" in repo.branches
    assert not push.done()
    after.release()
    await push
