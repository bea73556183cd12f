"""Counts the requests of a timed check over 1,000 open pull requests, and times it, against the simulators."""

import asyncio
import tempfile
import time
from datetime import timedelta
from pathlib import Path

from serving import in_process

from prowbot.logs import configure_logs
from prowbot.model.clock import ManualClock
from prowbot.simulator import Simulator
from prowbot.simulator.bugzilla import BugzillaSimulator

PULLS = 1000
CHANGED = 10
EVERY = timedelta(days=1)  # so that no sweep falls among the openings
PLUGINS_YAML = """
plugins: {acme: {plugins: [bugzilla]}}
bugzilla: {default: {main: {target_release: 4.10.z, dependent_bug_states: [{status: VERIFIED}]}}}
"""


async def sweep(name: str, github: Simulator, bugzilla: BugzillaSimulator, clock: ManualClock) -> None:
    github.calls.clear()
    bugzilla.calls.clear()
    start = time.process_time()
    clock.advance(EVERY)
    await github.settle()
    seconds = time.process_time() - start
    print(f"{name}: {len(bugzilla.calls)} Bugzilla requests, {len(github.calls)} GitHub requests, {seconds:.2f} s")


async def story(github: Simulator, bugzilla: BugzillaSimulator, clock: ManualClock) -> None:
    repo, erin = github.create_repo("acme/widget"), github.person("erin")
    repo.add_member(erin)
    dependencies = [bugzilla.file(status="ON_QA") for _ in range(PULLS)]
    pulls = []
    for dependency in dependencies:
        bug = bugzilla.file(target_release="4.10.z", depends_on=[dependency])
        clock.advance(timedelta(seconds=30))  # within GitHub's limits on requests and new comments
        pulls.append(await erin.open_pull(repo, title=f"Bug {bug.id}: Fix it"))

    print(f"{PULLS} open pull requests; CPU time of the bot and the simulators together")
    await sweep("nothing has changed", github, bugzilla, clock)
    for dependency in dependencies[:CHANGED]:
        bugzilla.edit(dependency, status="VERIFIED")
    await sweep(f"{CHANGED} dependencies were verified", github, bugzilla, clock)

    counts = [sum(f"bugzilla/{label}-bug" in pull.labels for pull in pulls) for label in ("valid", "invalid")]
    if counts != [CHANGED, PULLS - CHANGED]:
        raise SystemExit(f"wrong numbers of valid and invalid pull requests: {counts}")


async def run(folder: Path) -> None:
    clock = ManualClock()
    (folder / "plugins.yaml").write_text(PLUGINS_YAML)
    (folder / "prowbot.yaml").write_text(f"bugzilla: {{every: {EVERY.days}d}}")
    async with (
        Simulator(folder / "github", clock) as github,
        BugzillaSimulator(clock=clock) as bugzilla,
        in_process(folder, github, **bugzilla.settings),
    ):
        await story(github, bugzilla, clock)


def main() -> None:
    configure_logs("warning", as_json=False)
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(run(Path(folder)))


if __name__ == "__main__":
    main()
