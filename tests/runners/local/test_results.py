import asyncio
import sys
import tracemalloc
from datetime import timedelta
from pathlib import Path
from signal import SIGPIPE, SIGXFSZ
from subprocess import PIPE

import pytest

from tests.runners.local.bench import FOREVER, Daemon, Recorder, Started, job

ROOT = Path(__file__).parents[3]
ANOTHER_PROWBOT = """
import asyncio, pathlib, sys
from tests.runners.local.bench import FOREVER, Bench, Daemon, job

async def main():
    started = Bench(pathlib.Path(sys.argv[1]), sys.argv[2]).start(job(f"{Daemon.SCRIPT} echo ready; {FOREVER}"))
    await started.output.until("ready")
    print("ready", flush=True)
    await started.task

asyncio.run(main())
"""


async def with_daemon(bench, script, **fields):
    started = bench.start(job(f"{Daemon.SCRIPT} {script}", **fields))
    await started.output.until("ready")
    return started, Daemon(bench)


@pytest.mark.parametrize(
    ("script", "state", "reason"),
    [
        ("true", "success", ""),
        ("exit 3", "failure", "The job exited with code 3."),
        ("kill -9 $$$$", "failure", "The job exited with code 137."),
    ],
)
async def test_the_exit_code_decides(bench, script, state, reason):
    ending, _ = await bench.run(job(script))

    assert (ending.state, ending.reason) == (state, reason)
    assert bench.workspaces() == []


async def test_both_streams_reach_the_log_and_input_is_empty(bench):
    script = "echo 1; echo 2 >&2; echo 3 >/dev/stderr; cat; yes | head -1"

    assert await bench.lines(job(script)) == ["1", "2", "3", "y"]


async def test_a_job_inherits_no_descriptor_but_its_streams(bare):
    assert await bare.lines(job("exec ls /proc/self/fd")) == ["0", "1", "2", "3"]  # the last is the listing's own


async def test_a_job_heeds_the_signals_that_python_ignores(bare):
    [line] = await bare.lines(job("grep SigIgn /proc/self/status"))

    assert not int(line.split()[1], 16) & sum(1 << (number - 1) for number in (SIGPIPE, SIGXFSZ))


async def test_a_long_log_is_not_held_in_memory(bench):
    class Counter(Recorder):
        size = 0

        async def log(self, data):
            self.size += len(data)

    tracemalloc.start()
    started = Started(bench.runner(), job(f"head -c {2**28} /dev/zero"), Counter())
    await started.task
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert started.output.size == 2**28
    assert peak < 2**23


async def test_no_process_outlives_the_job(bench):
    started, daemon = await with_daemon(bench, "mkfifo go-on; echo ready; read _ <go-on")

    await asyncio.to_thread((bench.workspaces()[0] / "home/prow/go-on").write_text, "\n")

    assert (await started.task).state == "success"
    assert not daemon.is_alive()


async def test_an_abort_lets_the_job_clean_up(bench):
    script = f"trap 'echo bye >$ARTIFACTS/last; exit 0' TERM; echo ready; {FOREVER} & wait"
    started, daemon = await with_daemon(bench, script)

    started.abort.set()

    assert (await started.task).state == "aborted"
    assert started.output.artifacts == {"last": b"bye\n"}
    assert not daemon.is_alive()


async def test_a_job_that_will_not_stop_is_killed_after_the_grace_period(bench):
    started, daemon = await with_daemon(bench, f"trap '' TERM; echo ready; {FOREVER}", grace_period=timedelta(0))

    started.abort.set()

    assert (await started.task).state == "aborted"
    assert not daemon.is_alive()


@pytest.mark.parametrize("milliseconds", [0, 30, 300])
async def test_a_timeout_is_a_failure_however_far_the_job_has_got(bench, milliseconds):
    spec = job(f"trap '' TERM; {FOREVER}", timeout=timedelta(milliseconds=milliseconds), grace_period=timedelta(0))

    ending, _ = await bench.run(spec)

    assert ending.state == "failure"
    assert "timed out" in ending.reason
    assert bench.workspaces() == []


async def test_cancellation_kills_the_job_and_cleans_up(bench):
    started, daemon = await with_daemon(bench, f"echo ready; {FOREVER}")

    started.task.cancel()

    with pytest.raises(asyncio.CancelledError):
        await started.task
    assert not daemon.is_alive()
    assert bench.workspaces() == []


async def test_an_output_that_fails_stops_the_job(bench):
    class Broken(Recorder):
        async def log(self, data):
            raise RuntimeError("the database is gone")

    with pytest.raises(RuntimeError):
        await Started(bench.runner(), job("yes"), Broken()).task
    assert bench.workspaces() == []


async def test_a_job_dies_with_us_and_its_workspace_goes_only_then(bench):
    arguments = ("-c", ANOTHER_PROWBOT, bench.folder, bench.sandbox)
    other = await asyncio.create_subprocess_exec(sys.executable, *arguments, cwd=ROOT, stdout=PIPE)
    try:
        assert await other.stdout.readline() == b"ready\n"
        await bench.runner().sweep()
        daemon = Daemon(bench)
    finally:
        other.kill()
        await other.wait()

    [workspace] = bench.workspaces()
    unlocked = await asyncio.create_subprocess_exec("flock", "--timeout", "60", workspace, "true")
    assert await unlocked.wait() == 0
    assert not daemon.is_alive()

    await bench.lines(job())
    assert bench.workspaces() == []


async def test_a_job_waits_for_a_free_slot_and_can_be_aborted_there(bare):
    runner = bare.runner(max_parallel=1)
    first = Started(runner, job(f"echo ready; exec {FOREVER}"))
    await first.output.until("ready")
    second, third = Started(runner, job("echo ran")), Started(runner, job("echo ran"))
    await bare.lines(job())  # another runner's whole job, in which time these two would have started

    second.abort.set()
    assert (await second.task).state == "aborted"
    assert second.output.lines == third.output.lines == []

    first.abort.set()
    assert [(await each.task).state for each in (first, third)] == ["aborted", "success"]
