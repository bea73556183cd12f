"""Times a takeover: from kill -9 of one replica until another sends GitHub the write that was in flight.

Give the URL of a PostgreSQL database that holds nothing else, or none, and a server is started on loopback.
"""

import asyncio
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext
from pathlib import Path

from serving import connect, free_port, launch

from prowbot.model.clock import SystemClock
from prowbot.simulator import Simulator

RUNS = 7
PATIENCE = 120  # seconds


@contextmanager
def own_postgresql() -> Iterator[str]:
    debian = [str(folder) for folder in sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)]
    pg_ctl = shutil.which("pg_ctl", path=os.pathsep.join([*debian, os.environ["PATH"]]))
    if not pg_ctl:
        sys.exit("pg_ctl was not found: install PostgreSQL, or give the URL of an empty database")
    user, port = "nobody" if os.geteuid() == 0 else None, free_port()  # PostgreSQL refuses to run as root

    with tempfile.TemporaryDirectory() as folder:

        def control(*arguments: str) -> None:
            command = [pg_ctl, *arguments, "-D", "data"]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        if user:
            shutil.chown(folder, user)
        control("initdb", "-o", "-U prowbot -A trust -E UTF8 --no-locale")
        control("start", "-l", "log", "-o", f"-p {port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''")
        try:
            yield f"postgresql://prowbot@127.0.0.1:{port}/postgres"
        finally:
            control("stop", "-m", "fast")


@asynccontextmanager
async def replica(folder: Path, github: Simulator, url: str) -> AsyncIterator[asyncio.subprocess.Process]:
    """It has a disk of its own, and takes the webhooks from now on."""
    (folder / "config").mkdir(parents=True)
    (folder / "config/plugins.yaml").write_text("plugins:\n  acme:\n    plugins: [hold]\n")
    (folder / "config/prowbot.yaml").write_text("resync: {every: 0}\n")
    port = free_port()
    server = await launch(folder, github, port, database_url=url, public_url="https://bot.example.com")
    try:
        await connect(server, github, port)
        yield server
    finally:
        if server.returncode is None:
            server.terminate()
        await server.communicate()


async def takeovers(folder: Path, url: str) -> list[float]:
    """The replica that takes a webhook claims its work at once, so it dies with a whole lease to run out."""
    seconds = []
    async with Simulator(folder / "github", SystemClock()) as github, replica(folder / "survivor", github, url):
        alice, repo = github.person("alice"), github.create_repo(f"acme/takeover-{int(time.time())}")
        for run in range(RUNS):
            async with asyncio.timeout(PATIENCE), replica(folder / str(run), github, url) as doomed:
                writes = github.pause("POST", "/labels")
                await alice.open_pull(repo, body="/hold")
                await writes.reached(1)

                doomed.kill()
                died = time.perf_counter()
                await doomed.wait()
                await writes.reached(2)
                seconds.append(time.perf_counter() - died)
                writes.release()
    return seconds


def main() -> None:
    with nullcontext(sys.argv[1]) if sys.argv[1:] else own_postgresql() as url, tempfile.TemporaryDirectory() as folder:
        seconds = asyncio.run(takeovers(Path(folder), url))
    spread = f"{min(seconds):.1f} to {max(seconds):.1f}"
    print(f"first write by the survivor after {statistics.median(seconds):.1f} s (median of {RUNS}, {spread})")


if __name__ == "__main__":
    main()
