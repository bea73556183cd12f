import asyncio
import os
import shutil

import pytest
from aiohttp import web
from aiohttp.test_utils import unused_port

from prowbot.git import Remote, remotes
from prowbot.model.errors import Refused, Unavailable
from tests.git.host import CREDENTIALS, TOKEN
from tests.git.repository import Repository


async def test_only_what_is_asked_for_is_fetched(mirror, origin):
    head = origin.commit({"b.txt": "x\n"})
    origin.git("update-ref", "refs/pull/7/head", head)

    assert await mirror.fetch_branch("release") == origin.tip("release")
    assert not await mirror.has(head)
    assert await mirror.fetch_pull(7) == head
    assert await mirror.has(head)
    assert not await mirror.has(origin.tree(head))
    assert not await mirror.has("--batch-all-objects")


async def test_a_branch_is_followed_through_rewinds_and_deletion(mirror, origin):
    for start in ("main", "release"):
        origin.git("branch", "-f", "fix", start)
        assert await mirror.fetch_branch("fix") == origin.tip(start)

    origin.git("branch", "-m", "fix", "fix/again")

    assert await mirror.fetch_branch("fix") is None
    assert await mirror.fetch_branch("fix/again") == origin.tip("release")


@pytest.mark.parametrize(
    "name",
    ["--upload-pack=x", "-", "", "*", "main:x", "a..b", "main^", "a b", "@{-1}", "HEAD", "a\0", "x" * 10**6],
    ids=lambda name: repr(name[:20]),
)
async def test_a_name_that_git_would_not_accept_reaches_no_server(mirror, origin, host, name):
    assert await mirror.fetch_branch(name, host.remote) is None
    with pytest.raises(Refused, match="name of a branch"):
        await mirror.push(origin.tip(), name, None, host.remote)
    assert host.paths == []


@pytest.mark.parametrize("name", ["v1.lock", "a/.1", "a/", "a//b", "1.", "1..2", "a\n"])
async def test_a_name_that_only_looks_plain_reaches_no_server(mirror, host, name):
    assert await mirror.fetch_branch(name, host.remote) is None
    assert host.paths == []


async def test_only_a_commit_is_taken_for_one(mirror, origin):
    with pytest.raises(Refused, match="has no commit"):
        await mirror.tree_of(origin.tree("main"))


async def test_what_was_fetched_ahead_answers_once(mirrors, origin, host):
    head, release = origin.tip("topic"), origin.tip("release")
    origin.git("update-ref", "refs/pull/1/head", head)

    async with mirrors.open("acme/widgets", host.remote) as mirror:
        await mirror.fetch_ahead(1, "release", "a..b")
        origin.git("branch", "--force", "release", "main")
        host.paths.clear()

        assert (await mirror.fetch_pull(1), await mirror.fetch_branch("release"), host.paths) == (head, release, [])
        assert await mirror.fetch_branch("release") == origin.tip("main")


async def test_a_missing_branch_spoils_nothing_that_is_fetched_ahead_with_it(mirror, origin):
    origin.git("update-ref", "refs/pull/1/head", "topic")

    await mirror.fetch_ahead(1, "gone", "main")

    assert [await mirror.fetch_branch(name) for name in ("gone", "main")] == [None, origin.tip("main")]
    assert await mirror.fetch_pull(1) == origin.tip("topic")


async def test_what_the_repository_lacks_is_refused(mirror, origin):
    with pytest.raises(Refused, match="no refs/pull/9/head"):
        await mirror.fetch_pull(9)
    with pytest.raises(Refused, match="has no commit"):
        await mirror.changed_files("1" * 40, origin.tip())
    with pytest.raises(Refused, match="not the full id"):
        await mirror.changed_files("--output=x", origin.tip())


async def test_a_push_overwrites_only_what_it_expects(mirror, origin):
    old, new = origin.tip("main"), origin.tip("release")
    await mirror.push(old, "pick", None)
    await mirror.push(old, "pick", None)

    for expected in (None, "1" * 40):
        with pytest.raises(Refused, match="stale info") as refusal:
            await mirror.push(new, "pick", expected)
        assert refusal.value.status == 409
    assert origin.tip("pick") == old

    await mirror.push(new, "pick", old)
    assert origin.tip("pick") == new


async def test_a_fork_is_pushed_to_and_read_apart(mirror, origin, tmp_path):
    fork = Repository(tmp_path / "fork")

    await mirror.push(origin.tip("main"), "release", None, fork.remote)

    assert await mirror.fetch_branch("release", fork.remote) == origin.tip("main")
    assert await mirror.fetch_branch("release") == origin.tip("release") != origin.tip("main")


async def test_the_token_is_in_no_argument_or_file(mirrors, root, origin, host, tmp_path, monkeypatch):
    spy = tmp_path / "bin/git"
    spy.parent.mkdir()
    spy.write_text(f'#!/bin/sh\necho "$@ $PROWBOT_GITHUB_TOKEN" >> {root}/calls\nexec {shutil.which("git")} "$@"\n')
    spy.chmod(0o755)
    monkeypatch.setenv("PATH", str(spy.parent), prepend=os.pathsep)
    monkeypatch.setenv("PROWBOT_GITHUB_TOKEN", TOKEN)

    async with mirrors.open("acme/widgets", host.remote) as mirror:
        await mirror.push(await mirror.fetch_branch("main"), "pick", None)

    assert origin.tip("pick") == origin.tip("main")
    written = b"".join(file.read_bytes() for file in root.rglob("*") if file.is_file()) + repr(host.remote).encode()
    assert b"push --porcelain" in written
    assert TOKEN.encode() not in written
    assert CREDENTIALS.encode() not in written


@pytest.mark.parametrize("token", [None, "expired"])
async def test_a_token_that_is_not_accepted_is_refused(mirror, host, token):
    with pytest.raises(Refused, match="token is missing or was not accepted"):
        await mirror.fetch_branch("main", Remote(host.url, token))


@pytest.mark.parametrize(
    ("status", "error"), [(403, Refused), (404, Refused), (429, Unavailable), (500, Unavailable), (503, Unavailable)]
)
async def test_an_http_error_is_for_now_or_for_good(mirror, origin, host, status, error):
    host.answer = lambda: web.Response(status=status, text=f"No luck with {TOKEN} ({CREDENTIALS})")

    with pytest.raises(error, match=r"No luck with \*\*\* \(\*\*\*\)"):
        await mirror.fetch_branch("main", host.remote)
    with pytest.raises(error, match="No luck"):
        await mirror.push(origin.tip(), "pick", None, host.remote)


async def test_a_redirect_is_not_followed(mirror, host):
    host.answer = lambda: web.Response(status=301, headers={"Location": "/moved/info/refs?service=git-upload-pack"})

    with pytest.raises(Refused, match="301"):
        await mirror.fetch_branch("main", host.remote)
    assert host.paths == ["/origin/.git/info/refs"]


async def test_a_push_that_the_server_declines_gives_its_reason(mirror, origin, host):
    hook = origin.path / ".git/hooks/pre-receive"
    hook.parent.mkdir()
    hook.write_text("#!/bin/sh\necho 'error: GH006: Protected branch update failed.'\nexit 1\n")
    hook.chmod(0o755)

    with pytest.raises(Refused) as refusal:
        await mirror.push(origin.tip(), "pick", None, host.remote)

    assert str(refusal.value) == "pre-receive hook declined; GH006: Protected branch update failed"


async def test_a_server_that_is_down_is_unavailable(mirror, host):
    with pytest.raises(Unavailable, match="connect"):
        await mirror.fetch_branch("main", Remote(f"http://127.0.0.1:{unused_port()}/origin", TOKEN))


async def test_a_timeout_ends_git_and_its_helpers(mirror, host, monkeypatch):
    monkeypatch.setattr(remotes, "FETCH_SECONDS", 0.5)
    host.hangs = True

    with pytest.raises(Unavailable, match=r"git fetch did not finish in 0\.5 s"):
        await mirror.fetch_branch("main", host.remote)

    if host.reached.is_set():
        await asyncio.wait_for(host.hung_up.wait(), 10)


async def test_cancelling_ends_git_and_its_helpers(mirror, origin, host):
    host.hangs = True
    fetch = asyncio.create_task(mirror.fetch_branch("main", host.remote))
    await host.reached.wait()

    fetch.cancel()

    with pytest.raises(asyncio.CancelledError):
        await fetch
    await asyncio.wait_for(host.hung_up.wait(), 10)
    assert await mirror.fetch_branch("main") == origin.tip("main")
