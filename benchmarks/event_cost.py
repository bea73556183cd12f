"""Measures the bot's CPU time for an event as the organisation grows tenfold, and its memory over 100,000 events."""

import asyncio
import itertools
import os
import re
import sqlite3
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from serving import connect, free_port, launch

from prowbot.model.clock import SystemClock
from prowbot.simulator import Person, Simulator, Thread

PLUGINS = "[approve, assign, hold, label, lgtm, size, wip]"
PULLS_A_REPO = 20
REMARKS = 6  # to each hold and its cancel, which with their two echoes make ten events
SAMPLE = 3_000
LONG_RUN = 100_000


@dataclass
class Bot:
    pid: int
    database: Path
    person: Person
    pulls: Iterator[Thread]

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def mib(self) -> int:
        [kib] = re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{self.pid}/status").read_text())
        return int(kib) // 1024

    def count(self, table: str) -> int:
        with closing(sqlite3.connect(self.database)) as database:
            return int(database.execute(f"SELECT count(*) FROM {table}").fetchone()[0])

    async def rest(self, github: Simulator) -> None:
        await github.settle()
        while self.count("tasks"):
            await asyncio.sleep(0.02)
            await github.settle()

    async def talk(self, github: Simulator, events: int) -> float:
        """Milliseconds of CPU time for each event."""
        first, started = self.count("deliveries"), self.cpu_seconds()
        while (handled := self.count("deliveries") - first) < events:
            some = list(itertools.islice(self.pulls, 20))
            for texts in (["/hold", *["A remark."] * REMARKS], ["/hold cancel"]):
                for text, pull in itertools.product(texts, some):
                    await self.person.comment(pull, text)
                await self.rest(github)
        return (self.cpu_seconds() - started) * 1000 / handled


@asynccontextmanager
async def organisation(repos: int) -> AsyncIterator[tuple[Bot, Simulator]]:
    with tempfile.TemporaryDirectory() as scratch:
        folder, port = Path(scratch), free_port()
        (folder / "config").mkdir()
        entries = "".join(f"  acme/repo-{number}: {PLUGINS}\n" for number in range(repos))
        (folder / "config/plugins.yaml").write_text(f"plugins:\n{entries}")
        (folder / "config/prowbot.yaml").write_text("resync: {every: 0}\n")
        async with Simulator(folder / "github", SystemClock()) as github:
            github.set_rate_limit(10**9, 10**9, timedelta(hours=1))
            server = await launch(folder, github, port)
            try:
                await connect(server, github, port)
                assert server.stderr
                log = asyncio.create_task(_discard(server.stderr))
                alice, pulls = github.person("alice"), []
                for number in range(repos):
                    repo = github.create_repo(f"acme/repo-{number}", {"OWNERS": "approvers: [bob]\n"})
                    repo.add_member(alice)
                    pulls += [await alice.open_pull(repo) for _ in range(PULLS_A_REPO)]
                bot = Bot(server.pid, folder / "data/prowbot.db", alice, itertools.cycle(pulls))
                await bot.rest(github)
                yield bot, github
                log.cancel()
            finally:
                server.kill()
                await server.wait()


async def _discard(stream: asyncio.StreamReader) -> None:
    while await stream.read(1 << 16):
        pass


async def main() -> None:
    for repos in (5, 50):
        async with organisation(repos) as (bot, github):
            await bot.talk(github, 500)  # so that nothing is done for the first time
            cost = await bot.talk(github, SAMPLE)
            print(
                f"{repos} repositories, {repos * PULLS_A_REPO:,} open pull requests: {cost:.1f} ms an event", flush=True
            )
            for done in range(LONG_RUN // 5, LONG_RUN + 1, LONG_RUN // 5) if repos == 50 else ():
                cost = await bot.talk(github, LONG_RUN // 5)
                print(f"  after {done:,} more events: {bot.mib()} MiB, {cost:.1f} ms an event", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
