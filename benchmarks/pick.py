"""Times a pick on a warm mirror of a generated repository, against a checkout plus `git cherry-pick`."""

import argparse
import asyncio
import os
import random
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from prowbot.git import Identity, Mirrors, Picked, Remote
from prowbot.model.clock import SystemClock

RUNS = 5
COMMITS = 3
DRIFT = 300  # files that each branch has changed since they parted
BOT = Identity("prowbot", "bot@example.com")
ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_COMMITTER_NAME": BOT.name,
    "GIT_COMMITTER_EMAIL": BOT.email,
}


def git(folder: Path, *arguments: str, stdin: str = "") -> str:
    command = ["git", "-c", "maintenance.auto=false", *arguments]
    return subprocess.check_output(command, cwd=folder, env=ENVIRONMENT, input=stdin, text=True).strip()


def history(count: int) -> Iterator[str]:
    """For `git fast-import`. Each file of the pull request has changed on the release branch too."""
    chance = random.Random(0)
    paths = [f"pkg{number % 40}/part{number % 1500}/file{number}.go" for number in range(count)]
    drifted = chance.sample(paths, 2 * DRIFT)
    released, unreleased = drifted[:DRIFT], drifted[DRIFT:]

    def commit(branch: str, parents: str, files: list[str], top: str = "", bottom: str = "") -> Iterator[str]:
        yield f"commit refs/heads/{branch}\ncommitter A <a@example.com> 1700000000 +0000\ndata 7\nChange\n{parents}"
        for path in files:
            content = top + "".join(f"// {path}, line {line}\n" for line in range(40)) + bottom
            yield f"M 644 inline {path}\ndata {len(content)}\n{content}"

    fixed = released[: 3 * COMMITS]
    yield from commit("main", "", paths)
    yield from commit("release", "from refs/heads/main\n", released, top="// released\n")
    yield from commit("main", "", unreleased, top="// unreleased\n")
    for step in range(COMMITS):
        yield from commit("topic", "" if step else "from refs/heads/main\n", fixed[step::COMMITS], bottom="// fix\n")
    yield from commit("main", "merge refs/heads/topic\n", fixed, bottom="// fix\n")


async def in_mirror(mirrors: Mirrors, origin: Path, branch: str) -> float:
    """All that a backport does: open, fetch three refs, pick and push."""
    start = time.perf_counter()
    async with mirrors.open("acme/large", Remote(str(origin), None)) as mirror:
        merge, head, onto = [await mirror.fetch_branch(name) or "" for name in ("main", "topic", "release")]
        result = await mirror.pick(await mirror.what_merged(merge, head, COMMITS), onto, BOT)
        assert isinstance(result, Picked)
        await mirror.push(result.commit, branch, None)
    return time.perf_counter() - start


def in_checkout(origin: Path, checkout: Path) -> tuple[float, str]:
    """At its best: the objects are shared rather than copied, and neither a push nor clearing up is counted."""
    start = time.perf_counter()
    git(origin, "clone", "--quiet", "--shared", "--branch=release", ".", str(checkout))
    git(checkout, "cherry-pick", "-x", "-m", "1", "origin/main")
    seconds = time.perf_counter() - start

    tree = git(checkout, "rev-parse", "HEAD^{tree}")
    shutil.rmtree(checkout)
    return seconds, tree


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=30_000)
    count = parser.parse_args().files

    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        origin = folder / "origin"
        git(folder, "init", "--quiet", "--bare", "--initial-branch=main", "origin")
        git(origin, "fast-import", "--quiet", stdin="".join(history(count)))

        mirrors = Mirrors(folder / "mirrors", SystemClock())
        cold = asyncio.run(in_mirror(mirrors, origin, "cold"))
        ours, theirs = [], []
        for run in range(RUNS):
            ours.append(asyncio.run(in_mirror(mirrors, origin, f"pick-{run}")))
            seconds, tree = in_checkout(origin, folder / "checkout")
            theirs.append(seconds)
            assert git(origin, "rev-parse", f"pick-{run}^{{tree}}") == tree

    warm, by_hand = statistics.median(ours), statistics.median(theirs)
    print(f"{count:,} files, {COMMITS} commits, median of {RUNS}; the trees are the same")
    print(f"open, fetch, pick and push: {warm:.2f} s on a warm mirror (worst {max(ours):.2f}), {cold:.2f} s on none")
    print(f"checkout and git cherry-pick: {by_hand:.2f} s, {by_hand / warm:.1f} times as long")


if __name__ == "__main__":
    main()
