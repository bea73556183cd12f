"""The real process, on the real clock."""

import pytest
import yaml

from prowbot.runners.output.chunks import OutputRow
from tests.cli.test_serve import clock, server  # noqa: F401
from tests.harness.databases import rows, until
from tests.plugins.jobs.runs.jobs import get, job, job_file
from tests.runners.local.bench import need_bubblewrap


@pytest.fixture
def repo(github, alice):
    repo = github.create_repo("acme/widget")
    repo.add_member(alice, "write")
    return repo


@pytest.fixture
def configure(server, database_url):  # noqa: F811
    need_bubblewrap()
    server.settings["DATABASE_URL"] = database_url

    def configure(local, **jobs):
        (server.config / "plugins.yaml").write_text("plugins: {acme: {plugins: [trigger]}}")
        (server.config / "prowbot.yaml").write_text(yaml.safe_dump({"runners": {"local": local}}))
        (server.config / "config.yaml").write_text(job_file(**jobs))

    return configure


@pytest.mark.new_interpreter
@pytest.mark.parametrize("database_kind", ["sqlite"])  # a file to look for
@pytest.mark.parametrize("sandbox", ["bubblewrap", "none"])
async def test_only_without_the_sandbox_can_a_job_read_the_database_and_the_webhook_secret(
    server,  # noqa: F811
    configure,
    github,
    repo,
    alice,
    tmp_path,
    sandbox,
):
    """The folder that holds them is open to jobs on purpose. The bot warns at the start if there is no sandbox."""
    (tmp_path / "public").write_text("anyone")
    (tmp_path / "hook-secret").write_text(github.webhook_secret)
    tmp_path.chmod(0o755)
    del server.settings["WEBHOOK_SECRET"]
    server.settings["WEBHOOK_SECRET_FILE"] = str(tmp_path / "hook-secret")
    server.settings["BUGZILLA_API_KEY"] = "key-in-the-environment"
    script = f"""
        grep -q anyone {tmp_path}/public && echo found public
        grep -q SQLite {tmp_path}/prowbot.db && echo found database
        ls {tmp_path}/data | grep -q mirrors && echo found data
        grep -qF '{github.webhook_secret}' {tmp_path}/hook-secret && echo found webhook-secret
        grep -q 'key-in-the-[e]nvironment' /proc/$(cat bot-pid)/environ && echo found environment
        env | grep -q PROWBOT_ && echo found inherited
        true
    """
    configure(
        {"sandbox": sandbox, "read_only_paths": [str(tmp_path)]}, presubmits=[job("look", script, always_run=True)]
    )
    github.connect(f"{await server.start()}/hook", idle=None)

    pull = await alice.open_pull(repo, files={"bot-pid": str(server.process.pid)})
    await until(lambda: pull.statuses.get("look", "pending") != "pending")

    log = await get(repo.statuses(pull.head_sha)["look"].target_url + "/log")
    found = {line.removeprefix("found ") for line in log.text.splitlines() if line.startswith("found ")}
    ours = {"database", "data", "webhook-secret", "environment"}
    assert found == {"public"} | (ours if sandbox == "none" else set()), log.text
    server.process.terminate()
    _, said = await server.end()
    assert ("Local jobs run with no sandbox" in said) == (sandbox == "none")


async def test_a_mistyped_job_under_runners_is_named_at_the_start(server):  # noqa: F811
    (server.config / "prowbot.yaml").write_text("runners: {jobs: {end-to-edn: kubernetes, unit: local}}")
    (server.config / "config.yaml").write_text(job_file(presubmits=[job("end-to-end", "true"), job("unit", "true")]))

    await server.start()
    server.process.terminate()
    _, said = await server.end()

    assert "no job `end-to-edn`; did you mean `end-to-end`?" in said
    assert "no job `unit`" not in said


async def test_after_a_kill_in_mid_run_no_status_stays_pending(server, configure, github, database, gate, repo, alice):  # noqa: F811
    configure(
        gate.local, presubmits=[job("unit", gate.wait(), always_run=True)], postsubmits=[job("build", gate.wait())]
    )
    github.connect(f"{await server.start()}/hook", idle=None)
    pull = await alice.open_pull(repo)
    pushed = await alice.commit(repo, {"a": "1"})

    def states():
        return [status.state for sha in (pull.head_sha, pushed) for status in repo.statuses(sha).values()]

    await until(lambda: sum(b"waiting" in row.data for row in rows(database, OutputRow)) == 2)
    server.process.kill()
    await server.end()
    assert states() == ["pending", "pending"]
    gate.open()
    url = await server.start()
    await until(lambda: "pending" not in states())

    assert states() == ["success", "success"]
    run = repo.statuses(pushed)["build"].target_url.rpartition("/")[2]
    assert (await get(f"{url}/runs/{run}/log")).text.count("waiting") == 1
