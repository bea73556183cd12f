"""Counts the real bot's requests and times it, against the simulator, in a repository of 100,000 files."""

import asyncio
import tempfile
import time
from collections import defaultdict
from collections.abc import Awaitable
from pathlib import Path
from typing import TypeVar

from serving import in_process

from prowbot.logs import configure_logs
from prowbot.model.clock import ManualClock
from prowbot.simulator import Simulator

T = TypeVar("T")

RUNS = 3
PLUGINS_YAML = "plugins: {acme: {plugins: [approve, blunderbuss, lgtm, owners-label, verify-owners]}}\n"
AREAS, PACKAGES, FILES = 20, 25, 200  # with OWNERS and the directories, past the 100,000 entries that GitHub lists


class Meter:
    """Keeps the time and the requests of each run of each step."""

    def __init__(self) -> None:
        self.runs: defaultdict[str, list[tuple[float, str]]] = defaultdict(list)

    async def measure(self, github: Simulator, step: str, action: Awaitable[T]) -> T:
        before, start = len(github.calls), time.process_time()
        result = await action
        seconds = time.process_time() - start

        routes = [call.route for call in github.calls[before:]]
        trees, blobs = (sum(f"/git/{kind}/" in route for route in routes) for kind in ("trees", "blobs"))
        self.runs[step].append((seconds, f"{len(routes)} requests ({trees} for trees, {blobs} for OWNERS files)"))
        return result


def large_tree() -> dict[str, str]:
    files = {"OWNERS": "approvers: [alice]\n"}
    for area in range(AREAS):
        for package in range(PACKAGES):
            directory = f"area{area}/package{package}"
            files[f"{directory}/OWNERS"] = f"# {directory}\napprovers: [bob]\nreviewers: [carol]\n"
            files |= {f"{directory}/file{number}.go": f"package p{area}_{package}\n" for number in range(FILES)}
    return files


async def story(github: Simulator, meter: Meter, prefix: str) -> None:
    repo = github.create_repo("acme/widget", large_tree())
    alice, bob, _, erin = people = [github.person(login) for login in ("alice", "bob", "carol", "erin")]
    for person in people:
        repo.add_member(person)
    changes = {f"area{area}/package0/file0.go": "changed\n" for area in range(10)}

    async def step(name: str, action: Awaitable[T]) -> T:
        return await meter.measure(github, f"{prefix}, {name}", action)

    first = await step("first pull request", erin.open_pull(repo, changes))
    second = await step("second pull request", erin.open_pull(repo, changes))
    await step("/approve", bob.comment(first, "/approve"))
    await step("base push without OWNERS", alice.commit(repo, {"area19/package0/file0.go": "pushed\n"}))
    await step("/approve after that push", bob.comment(second, "/approve"))
    if not all("approved" in pull.labels for pull in (first, second)):
        raise SystemExit("the pull requests were not approved")

    await step("base push of one OWNERS", alice.commit(repo, {"area0/package0/OWNERS": "approvers: [carol]\n"}))
    if any("approved" in pull.labels for pull in (first, second)):
        raise SystemExit("the new OWNERS file was not heeded")


async def one_run(folder: Path, meter: Meter, truncated: bool) -> None:
    clock = ManualClock()
    (folder / "plugins.yaml").write_text(PLUGINS_YAML)
    async with Simulator(folder / "github", clock) as github:
        github.tree_limit = 100_000 if truncated else 200_000
        async with in_process(folder, github):
            await story(github, meter, "truncated" if truncated else "whole")


def main() -> None:
    configure_logs("warning", as_json=False)
    meter = Meter()
    for truncated in (False, True):
        for _ in range(RUNS):
            with tempfile.TemporaryDirectory() as folder:
                asyncio.run(one_run(Path(folder), meter, truncated))

    print(f"CPU time of the bot and the simulator together, best of {RUNS}")
    for step, runs in meter.runs.items():
        seconds, requests = min(runs)
        print(f"{step}: {requests}, {seconds:.2f} s")


if __name__ == "__main__":
    main()
