import asyncio
from datetime import UTC, datetime, timedelta

import pytest
from typer.testing import CliRunner

from prowbot.cli import main
from prowbot.github.reads.backlog import Backlog
from prowbot.model.clock import ManualClock


@pytest.fixture
def clock():
    """The command goes by the real time."""
    return ManualClock(datetime.now(UTC) - timedelta(days=100))


async def preview(github, folder, repo):
    environment = {"PROWBOT_GITHUB_API_URL": github.api_url, "PROWBOT_GITHUB_TOKEN": github.token, "COLUMNS": "200"}
    arguments = ["triage", "preview", repo, "--config", str(folder)]
    return await asyncio.to_thread(CliRunner().invoke, main, arguments, env=environment)


async def test_a_preview_says_what_would_happen_and_when_and_changes_nothing(github, clock, erin, tmp_path):
    (tmp_path / "prowbot.yaml").write_text("triage: {acme: {ceiling: 1, every: 2d}}")
    repo = github.create_repo("acme/widget")
    await erin.open_issue(repo, "First")
    nagged = await erin.open_issue(repo, "Second")
    clock.advance(timedelta(days=50))
    await github.person("ci[bot]").comment(nagged, "Any news?")
    await erin.open_issue(repo, "Third")

    result = await preview(github, tmp_path, "acme/widget")

    summary, _, *rows = [" ".join(line.split()) for line in result.output.splitlines()]
    assert summary == "Open: 3. Exempt or at their last stage: 0. Due now: at least 2."
    assert rows[0].startswith("next sweep #1 mark stale")
    assert [row.split()[2] for row in rows[1:]] == ["#2", "#3"]
    waits = [datetime.fromisoformat(f"{row[:16]}Z") - datetime.now(UTC) for row in rows[1:]]
    assert [round(wait / timedelta(days=1)) for wait in waits] == [2, 40]
    assert not any(call.is_write for call in github.calls)


async def test_a_repository_that_does_not_exist_is_an_error(github, tmp_path):
    result = await preview(github, tmp_path, "acme/nothing")

    assert result.exit_code == 1
    assert "Sweeps are off for acme/nothing" in result.output
    assert "error: acme/nothing: GitHub answered: Not Found" in result.output


async def test_an_archived_repository_has_nothing_coming(github, erin, tmp_path, monkeypatch):
    await erin.open_issue(github.create_repo("acme/widget"))
    monkeypatch.setattr(Backlog, "repositories", lambda self: asyncio.sleep(0, []))  # the simulator archives none

    result = await preview(github, tmp_path, "acme/widget")

    assert result.output.splitlines()[1:] == ["acme/widget is archived, so sweeps leave it alone."]
