import shutil
import socket

import pytest
from pydantic import ValidationError

from prowbot.runners.options import LocalOptions
from tests.runners.local.bench import FOREVER, job


@pytest.fixture
def readable(tmp_path):
    """Open to every user, so that only the sandbox keeps a job out."""
    (tmp_path / "data").mkdir()
    (tmp_path / "secrets").mkdir()
    for name in ("data/prowbot.db", "secrets/key", "webhook-secret", "tool"):
        (tmp_path / name).write_text(f"content of {name}\n")
    for path in (tmp_path, *tmp_path.rglob("*")):
        path.chmod(0o755)
    return tmp_path


async def test_a_job_sees_no_file_of_ours(sandboxed, readable):
    script = f"test ! -e {readable} && test ! -e {__file__} && test ! -e /etc/shadow && echo /home/* /root*"

    assert await sandboxed.lines(job(script)) == ["/home/prow /root*"]


@pytest.mark.parametrize("through_a_link", [False, True])
async def test_what_is_hidden_stays_hidden_below_a_readable_path(sandboxed, readable, through_a_link):
    sandboxed.hidden.append(readable / "webhook-secret")
    bound = readable
    if through_a_link:
        bound = readable / "link"
        bound.symlink_to(readable)
    script = f"cd {bound}; cat tool data/prowbot.db secrets/key webhook-secret 2>/dev/null; ls -A data; ! test -w ."

    assert await sandboxed.lines(job(script), read_only_paths=[bound]) == ["content of tool"]


async def test_a_readable_path_inside_a_hidden_folder_is_an_error(sandboxed, readable):
    assert "no job may see" in await sandboxed.error(job(), read_only_paths=[readable / "data/prowbot.db"])


async def test_a_tool_outside_usr_can_be_put_on_the_path(sandboxed, readable):
    (readable / "tool").write_text("#!/bin/sh\necho tool ran\n")

    assert await sandboxed.lines(job("tool"), read_only_paths=[readable], search_path=[readable]) == ["tool ran"]


async def test_a_job_sees_neither_our_processes_nor_our_environment(sandboxed, monkeypatch):
    monkeypatch.setenv("PROWBOT_WEBHOOK_SECRET", "our-webhook-secret")
    script = r"cat /proc/[0-9]*/environ 2>/dev/null | tr '\0' '\n'; env; echo; cat /proc/[0-9]*/comm 2>/dev/null; true"

    lines = await sandboxed.lines(job(script))

    assert "GOPATH=/home/prow/go" in lines
    assert "our-webhook-secret" not in "".join(lines)
    assert {line for line in lines if line and "=" not in line} == {"bwrap", "sh"}


@pytest.mark.skipif(not shutil.which("bash"), reason="the job connects with bash")
@pytest.mark.parametrize(("network", "state"), [(False, "failure"), (True, "success")])
async def test_our_loopback_is_out_of_reach_unless_the_network_is_allowed(sandboxed, network, state):
    with socket.create_server(("127.0.0.1", 0)) as server:
        spec = job(f"bash -c ': </dev/tcp/127.0.0.1/{server.getsockname()[1]}'")

        ending, _ = await sandboxed.run(spec, network=network)

    assert ending.state == state


async def test_a_job_has_no_privileges_and_is_not_the_hosts_root(sandboxed):
    script = f"""
        id -un; grep -E '^(CapEff|CapPrm|NoNewPrivs)' /proc/self/status | tr -d '0\t'
        unshare --user true 2>/dev/null && echo nested
        for folder in / /usr /etc /tmp /dev/shm; do test -w $folder && echo $folder; done
        touch mine; echo ready; exec {FOREVER}
    """
    started = sandboxed.start(job(script))
    await started.output.until("ready")

    owner = (sandboxed.workspaces()[0] / "home/prow/mine").stat()
    started.abort.set()
    await started.task

    assert started.output.lines == ["prow", "CapPrm:", "CapEff:", "NoNewPrivs:1", "/tmp", "/dev/shm", "ready"]
    assert 0 not in (owner.st_uid, owner.st_gid)


async def test_each_job_has_its_own_limit_on_processes(sandboxed):
    def forking(count, then):
        return job(f"for i in $(seq {count}); do {FOREVER} & done; echo ready; {then}")

    first = sandboxed.start(forking(12, "wait"), max_processes=20)
    await first.output.until("ready")

    assert await sandboxed.lines(forking(12, "true"), max_processes=20) == ["ready"]
    ending, output = await sandboxed.run(forking(30, "true"), max_processes=20)
    first.abort.set()
    await first.task

    assert ending.state == "failure"
    assert "fork" in output.text


async def test_without_bubblewrap_nothing_runs(sandboxed, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    for program in ("rm", "chmod"):
        (tmp_path / "bin" / program).symlink_to(shutil.which(program))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))

    assert "bubblewrap is not installed" in await sandboxed.error(job(f"echo >{tmp_path}/ran"))
    assert not (tmp_path / "ran").exists()


async def test_a_sandbox_that_cannot_start_says_why(sandboxed, tmp_path):
    reason = await sandboxed.error(job(), read_only_paths=[tmp_path / "absent"])

    assert reason.startswith("The sandbox could not start: bwrap: ")


async def test_a_job_cannot_pass_for_a_broken_sandbox(sandboxed):
    ending, _ = await sandboxed.run(job("echo 'bwrap: no namespaces' >&2; exit 1"))

    assert ending.state == "failure"


@pytest.mark.parametrize("path", ["/", "opt/go", "/opt/.."])
def test_a_readable_path_is_absolute_and_not_everything(path):
    with pytest.raises(ValidationError, match="absolute path"):
        LocalOptions(read_only_paths=[path])
