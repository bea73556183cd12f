"""Times a restart after kill -9: from starting the process until GitHub has the write that was in flight."""

import asyncio
import os
import socket
import statistics
import sys
import tempfile
import time
from pathlib import Path

from prowbot.model.clock import SystemClock
from prowbot.simulator import Simulator

RUNS = 7


async def launch(folder: Path, github: Simulator, port: int) -> asyncio.subprocess.Process:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PROWBOT_")}
    environment |= {
        "PROWBOT_GITHUB_API_URL": github.api_url,
        "PROWBOT_GITHUB_TOKEN": github.token,
        "PROWBOT_WEBHOOK_SECRET": github.webhook_secret,
        "PROWBOT_DATA_DIR": str(folder / "data"),
    }
    command = [sys.executable, "-m", "prowbot", "serve", "--config", str(folder / "config"), "--port", str(port)]
    return await asyncio.create_subprocess_exec(*command, env=environment, stderr=asyncio.subprocess.PIPE)


async def nothing() -> None:
    pass


async def one_restart(folder: Path) -> float:
    (folder / "config").mkdir()
    (folder / "config/plugins.yaml").write_text("plugins:\n  acme:\n    plugins: [hold]\n")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    async with Simulator(folder / "github", SystemClock()) as github:
        alice = github.person("alice")
        pull = await alice.open_pull(github.create_repo("acme/widget"))
        writes = github.pause("POST", "/labels")
        server = await launch(folder, github, port)
        try:
            assert server.stderr
            await server.stderr.readuntil(b"listening on")
            github.connect(f"http://127.0.0.1:{port}/hook", nothing)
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
