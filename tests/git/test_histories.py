"""Generated histories, picked by us and by real `git cherry-pick -x`."""

import random

import pytest

from prowbot.git import Conflict, Empty, Picked
from tests.git.repository import Repository, backport

METHODS = ["merge", "squash", "rebase", "fast-forward"]


def change_something(origin, chance):
    file = chance.choice(sorted(origin.path.glob("*.txt")))
    content = file.read_text()
    name = f"{chance.randrange(10**6)}.txt"

    match chance.choices(["edit", "add", "rename", "remove", "mode"], [8, 1, 2, 0.5, 1])[0]:
        case "edit":
            rows = content.splitlines(keepends=True)
            rows[chance.randrange(len(rows))] = f"edit {chance.randrange(2)}\n"
            files = {file.name: "".join(rows)}
        case "add":
            files = {name: f"{name}\n"}
        case "rename":
            files = {file.name: None, name: content}
        case "remove":
            files = {file.name: None, name: "instead\n"}
        case _:
            file.chmod(file.stat().st_mode ^ 0o111)
            files = {}
    origin.commit(files, chance.choice(["Fix", "Fix more"]), author=chance.choice(["alice", "bob"]))


def generate(origin, chance, method):
    """Gives what GitHub would tell of the merge, and the tip of `main` before it."""
    origin.commit({f"{name}.txt": "".join(f"{name} line {row}\n" for row in range(8)) for name in "ab"})
    for branch in ("release", "main"):
        origin.switch(branch, "main")
        for _ in range(chance.randint(0, 2)):
            change_something(origin, chance)

    origin.switch("topic", "main")
    for _ in range(chance.randint(1, 3)):
        change_something(origin, chance)
    if chance.random() < 0.25:
        origin.switch("release")
        if origin.run("cherry-pick", chance.choice(["topic", "main..topic"])).returncode:
            origin.git("cherry-pick", "--abort")

    origin.switch("main")
    if method == "rebase":
        origin.commit({"elsewhere": "x\n"})
    elif chance.random() < 0.5:
        change_something(origin, chance)
        origin.switch("topic")
        origin.run("merge", "--no-commit", "main")
        origin.commit({}, "Merge main, markers and all")

    before = origin.tip("main")
    return origin.merge(method), before


def what_to_pick(origin, method, merge_sha, before):
    if method == "merge":
        return ["-m", "1", merge_sha]
    if origin.git("rev-list", "--merges", f"{before}..{merge_sha}"):
        return ["-m", "2", merge_sha]
    return [f"{before}..{merge_sha}"]


@pytest.mark.parametrize("seed", range(24))
async def test_a_pick_agrees_with_git(mirrors, tmp_path, seed):
    origin = Repository(tmp_path / "origin")
    method = METHODS[seed % len(METHODS)]
    merged, before = generate(origin, random.Random(seed), method)

    _, result = await backport(mirrors, origin, merged)

    arguments = what_to_pick(origin, method, merged[0], before)
    expected = origin.pick_by_hand(arguments)
    stopped_midway = isinstance(expected, tuple) and len(arguments) == 1
    if stopped_midway:
        # Git stops at a series' first conflict. We go by the whole change, as git does when given it in one commit.
        expected = origin.pick_by_hand([origin.git("commit-tree", origin.tree(merged[0]), "-p", before, "-m", "All")])

    if isinstance(expected, tuple):
        assert isinstance(result, Conflict)
        assert result.files == expected
    elif origin.tree(expected) == origin.tree("release"):
        assert result == Empty()
    else:
        assert isinstance(result, Picked)
        assert origin.tree(result.commit) == origin.tree(expected)
        if len(arguments) == 1 and not stopped_midway:
            assert origin.story(result.commit) == origin.story(expected)
