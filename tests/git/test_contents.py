import pytest

from prowbot.model.errors import Refused

ROOMY = {"max_files": 10, "max_bytes": 1000}


async def test_only_regular_files_at_or_below_the_paths_are_read(mirror, origin):
    wanted = {".prow.yaml": b"top\n", ".prow/a b\t.yaml": b"", ".prow/deep/é.yaml": b"\0\xff\n\n"}
    origin.commit({**wanted, ".prowignore": "x", "sub/.prow.yaml": "x"})
    (origin.path / ".prow/link.yaml").symlink_to("../a.txt")
    (origin.path / ".prow.yaml").chmod(0o755)
    commit = origin.commit({})

    assert await mirror.read_files(commit, ".prow.yaml", ".prow", **ROOMY) == wanted
    assert list(await mirror.read_files(commit, ".prow/deep", **ROOMY)) == [".prow/deep/é.yaml"]
    assert await mirror.read_files(commit, "absent", "*.txt", ".prow/link.yaml", **ROOMY) == {}


async def test_the_limits_are_exact(mirror, origin):
    commit = origin.commit({"jobs/a": "123", "jobs/b": "123"})

    assert len(await mirror.read_files(commit, "jobs", max_files=2, max_bytes=6)) == 2
    with pytest.raises(Refused, match="more than 1 files in jobs"):
        await mirror.read_files(commit, "jobs", max_files=1, max_bytes=6)
    with pytest.raises(Refused, match="more than 5 bytes in jobs"):
        await mirror.read_files(commit, "jobs", max_files=2, max_bytes=5)


async def test_trees_that_repeat_each_other_are_refused(mirror, origin):
    tree = origin.git("mktree", stdin=b"")
    for _ in range(12):
        tree = origin.git("mktree", stdin="".join(f"040000 tree {tree}\t{name}\n" for name in range(10)).encode())
    origin.git("branch", "vast", origin.git("commit-tree", "-m", "Vast", tree))

    with pytest.raises(Refused, match="more than 110 folders"):
        await mirror.read_files(origin.tip("vast"), "0", **ROOMY)
