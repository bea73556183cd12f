import asyncio
import hashlib
import random
import shutil
import sys
from contextlib import suppress
from datetime import timedelta

import pytest

from prowbot.git import Mirrors, Picked, folder
from prowbot.git import mirrors as cache
from prowbot.model.errors import Refused, Unavailable
from tests.git.repository import backport

FETCHER = """
import asyncio, pathlib, sys
from prowbot.git import Mirrors, Remote
from prowbot.model.clock import SystemClock

async def fetch():
    async with Mirrors(pathlib.Path(sys.argv[1]), SystemClock()).open("acme/widgets", Remote(sys.argv[2])) as mirror:
        await mirror.fetch_branch("main")

asyncio.run(fetch())
"""


@pytest.fixture
def path(root):
    return root / "acme%2Fwidgets.git"


async def fetch(mirrors, origin, branch="main", repo="acme/widgets"):
    async with mirrors.open(repo, origin.remote) as mirror:
        return await mirror.fetch_branch(branch)


async def has(mirrors, origin, commit, repo="acme/widgets"):
    async with mirrors.open(repo, origin.remote) as mirror:
        return await mirror.has(commit)


def spoil(file):
    file.unlink()
    file.write_text("rubbish")


async def test_a_mirror_is_made_on_first_use_and_then_kept(mirrors, root, origin):
    assert not root.exists()
    tip = await fetch(mirrors, origin)

    assert await has(mirrors, origin, tip, repo="Acme/Widgets")


async def test_tasks_share_a_folder(root, time, origin):
    tips = await asyncio.gather(*(fetch(Mirrors(root, time), origin) for _ in range(6)))

    assert tips == [origin.tip("main")] * 6


async def test_a_killed_process_keeps_its_mirror_until_its_git_is_gone(mirrors, root, origin, host, monkeypatch):
    monkeypatch.setattr(cache, "WAIT_SECONDS", 0.1)
    host.hangs = True
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", FETCHER, root, host.url)
    await asyncio.wait_for(host.reached.wait(), 60)

    process.kill()
    await process.wait()

    with pytest.raises(Unavailable, match="in use"):
        await fetch(mirrors, origin)
    host.recover()
    monkeypatch.setattr(cache, "WAIT_SECONDS", 60)
    assert await fetch(mirrors, origin) == origin.tip("main")


async def test_what_a_killed_git_left_is_cleared(mirrors, path, origin):
    await fetch(mirrors, origin, "topic")
    [ref] = path.glob("refs/fetched/*")
    litter = [ref.with_suffix(".lock"), path / "packed-refs.lock", path / "objects/pack/tmp_pack_x"]
    for file in litter:
        file.touch()
    moved = origin.commit({"b.txt": "x\n"})

    assert await fetch(mirrors, origin, "topic") == moved
    assert not any(file.exists() for file in litter)


@pytest.mark.parametrize("pattern", ["HEAD", "config", "last-use", "refs/fetched/*", "objects/??/*"])
async def test_a_damaged_mirror_is_rebuilt_on_opening(mirrors, path, origin, pattern):
    tip = await fetch(mirrors, origin)
    for file in list(path.glob(pattern)):
        spoil(file)

    assert not await has(mirrors, origin, tip)
    assert await fetch(mirrors, origin) == tip


@pytest.mark.parametrize("harm", [spoil, lambda file: file.unlink()], ids=["spoilt", "missing"])
@pytest.mark.parametrize("name", ["main:a.txt", "main^{tree}", "main^"])
async def test_deeper_damage_costs_at_most_one_retry(mirrors, path, origin, harm, name):
    origin.commit({"a.txt": "start\n" + (origin.path / "a.txt").read_text()})
    origin.switch("release")
    origin.commit({"a.txt": (origin.path / "a.txt").read_text() + "end\n"})
    merged = origin.merge("squash")
    _, first = await backport(mirrors, origin, merged)
    assert isinstance(first, Picked)
    sha = origin.tip(name)
    harm(path / "objects" / sha[:2] / sha[2:])

    with suppress(Unavailable):
        assert (await backport(mirrors, origin, merged))[1] == first

    assert (await backport(mirrors, origin, merged))[1] == first


async def test_the_least_recently_used_idle_mirror_is_evicted(root, time, origin):
    origin.commit({"large": random.Random(0).randbytes(100_000)})
    mirrors = Mirrors(root, time, max_bytes=350_000)

    async def use(*repos):
        for repo in repos:
            time.advance(timedelta(minutes=1))
            await fetch(mirrors, origin, "topic", repo)

    await use("open", "again", "idle", "again")
    async with mirrors.open("open", origin.remote):
        await use("new")

    assert sorted(mirror.stem for mirror in root.glob("*.git")) == ["again", "new", "open"]


async def test_old_refs_and_their_objects_do_not_pile_up(mirrors, path, origin, monkeypatch):
    monkeypatch.setattr(folder, "MAX_REFS", 2)
    old = origin.commit({"b.txt": "x\n"})
    for branch in ("main", "topic", "release", "main"):
        await fetch(mirrors, origin, branch)

    # Git judges the number of loose objects by those whose ids start with 17.
    blobs = (f"{number}\n" for number in range(10**4))
    sampled = [blob for blob in blobs if hashlib.sha1(f"blob {len(blob)}\0{blob}".encode()).digest()[0] == 0x17]
    for blob in sampled[:10]:
        origin.git(f"--git-dir={path}", "hash-object", "-w", "--stdin", stdin=blob.encode())

    assert not await has(mirrors, origin, old)
    assert await has(mirrors, origin, origin.tip("main"))
    assert list(path.glob("objects/??/*")) == []


async def test_the_users_config_is_not_read(mirrors, origin, tmp_path, monkeypatch):
    (tmp_path / ".gitconfig").write_text(f'[url "{tmp_path}/nowhere"]\ninsteadOf = {origin.path}\n')
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / ".gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_SYSTEM", str(tmp_path / ".gitconfig"))

    assert await fetch(mirrors, origin) == origin.tip("main")


async def test_hooks_are_not_run(mirrors, path, origin):
    await fetch(mirrors, origin)
    (path / "hooks").mkdir()
    for hook in ("pre-push", "reference-transaction"):
        (path / "hooks" / hook).symlink_to(shutil.which("false"))

    async with mirrors.open("acme/widgets", origin.remote) as mirror:
        await mirror.push(await mirror.fetch_branch("release"), "pick", None)

    assert origin.tip("pick") == origin.tip("release")


@pytest.mark.parametrize(("version", "cause"), [(None, "it is not installed"), ("2.37.7", "this is git version 2.37")])
async def test_an_absent_or_old_git_is_named(mirrors, origin, tmp_path, monkeypatch, version, cause):
    if version:
        (tmp_path / "git").write_text(f"#!/bin/sh\necho git version {version}\n")
        (tmp_path / "git").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))

    with pytest.raises(Refused, match=rf"needs git 2\.38 or newer on its PATH, and {cause}"):
        await fetch(mirrors, origin)
