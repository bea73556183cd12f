"""Times a restart after kill -9: from starting the process until GitHub has the write that was in flight."""

import asyncio
import statistics
import tempfile
import time
from pathlib import Path

from serving import connect, free_port, launch

from prowbot.model.clock import SystemClock
from prowbot.simulator import Simulator

RUNS = 7


async def one_restart(folder: Path) -> float:
    (folder / "config").mkdir()
    (folder / "config/plugins.yaml").write_text("plugins:\n  acme:\n    plugins: [hold]\n")
    port = free_port()

    async with Simulator(folder / "github", SystemClock()) as github:
        alice = github.person("alice")
        pull = await alice.open_pull(github.create_repo("acme/widget"))
        writes = github.pause("POST", "/labels")
        server = await launch(folder, github, port)
        try:
            await connect(server, github, port)
            await alice.comment(pull, "/hold")
            await writes.reached(1)
            server.kill()
            await server.wait()

            started = time.perf_counter()
            server = await launch(folder, github, port)
            await writes.reached(2)
            return time.perf_counter() - started
        finally:
            server.kill()
            await server.wait()


def main() -> None:
    seconds = []
    for _ in range(RUNS):
        with tempfile.TemporaryDirectory() as folder:
            seconds.append(asyncio.run(one_restart(Path(folder))))
    spread = f"{min(seconds):.2f} to {max(seconds):.2f}"
    print(f"first resumed write after {statistics.median(seconds):.2f} s (median of {RUNS}, {spread}; SQLite)")


if __name__ == "__main__":
    main()
