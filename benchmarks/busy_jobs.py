"""Times `/hold` behind 200 queued jobs, and measures the bot's memory while a job prints 1 GB."""

import asyncio
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import yaml
from serving import connect, free_port, launch

from prowbot.model.clock import SystemClock
from prowbot.simulator import Person, Simulator, Thread

QUEUED = 200
COMMANDS = 10
HOLD = "do-not-merge/hold"


def job(name: str, script: str) -> dict[str, object]:
    return {"name": name, "always_run": True, "spec": {"containers": [{"command": ["sh", "-c", script]}]}}


def write_config(folder: Path) -> None:
    presubmits = {
        "acme/loud": [job("loud", "yes 'a line of a very long log' | head -c 1000000000")],
        "acme/busy": [job(f"slow-{number}", "sleep 600") for number in range(QUEUED)],
    }
    folder.mkdir()
    (folder / "plugins.yaml").write_text("plugins:\n  acme:\n    plugins: [hold, trigger]\n")
    (folder / "config.yaml").write_text(yaml.safe_dump({"presubmits": presubmits}))


async def until(condition: Callable[[], object]) -> None:
    async with asyncio.timeout(300):
        while not condition():  # noqa: ASYNC110 - the simulator has no event to wait for
            await asyncio.sleep(0.002)


async def hold_times(person: Person, pull: Thread) -> str:
    seconds = []
    for _ in range(COMMANDS):
        started = time.perf_counter()
        comment = asyncio.create_task(person.comment(pull, "/hold"))  # it waits for every other webhook too
        await until(lambda: HOLD in pull.labels)
        seconds.append(time.perf_counter() - started)
        await comment
        await person.comment(pull, "/unhold")
        await until(lambda: HOLD not in pull.labels)
    return f"{statistics.median(seconds) * 1000:.0f} ms (median of {COMMANDS}, worst {max(seconds) * 1000:.0f})"


def peak_mib(pid: int) -> int:
    [kib] = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kib) // 1024


async def measure(github: Simulator, pid: int) -> None:
    alice = github.person("alice")
    repos = {name: github.create_repo(f"acme/{name}") for name in ("quiet", "loud", "busy")}
    for repo in repos.values():
        repo.add_member(alice, "write")

    quiet = await alice.open_pull(repos["quiet"])
    print(f"/hold with no jobs: {await hold_times(alice, quiet)}")

    before, started = peak_mib(pid), time.perf_counter()
    loud = await alice.open_pull(repos["loud"])
    await until(lambda: loud.statuses.get("loud", "pending") != "pending")
    result = f"{loud.statuses['loud']} after {time.perf_counter() - started:.1f} s"
    print(f"a job that prints 1 GB: {result}; peak memory from {before} to {peak_mib(pid)} MiB")

    busy = await alice.open_pull(repos["busy"])
    await until(lambda: busy.statuses)
    print(f"/hold on a pull request with {QUEUED} queued jobs: {await hold_times(alice, busy)}")


async def main(folder: Path) -> None:
    write_config(folder / "config")
    port = free_port()
    async with Simulator(folder / "github", SystemClock()) as github:
        server = await launch(folder, github, port)
        try:
            await connect(server, github, port)
            log = asyncio.create_task(server.communicate())  # a full pipe would stop the bot
            await measure(github, server.pid)
        finally:
            server.kill()
        await log


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        asyncio.run(main(Path(name)))
