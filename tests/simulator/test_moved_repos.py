"""Repositories that are renamed, transferred, deleted and made again."""

import asyncio

import pytest

from prowbot.simulator import ApiError
from prowbot.simulator.git.objects import git


async def tip_at(url):
    listed = await asyncio.to_thread(git, "ls-remote", url, "refs/heads/main")
    return listed.stdout.decode().partition("\t")[0]


async def test_an_old_name_redirects_reads_and_writes_to_the_id(github, repo, alice, api, read):
    issue = await alice.open_issue(repo)

    await repo.rename("gadget")

    home = f"{github.api_url}/repositories/{repo.id}"
    reading = await api.get("issues?state=all", allow_redirects=False)
    writing = await api.post("issues/1/labels", json={"labels": ["bug"]}, allow_redirects=False)
    assert (reading.status, reading.headers["Location"]) == (301, f"{home}/issues?state=all")
    assert (writing.status, writing.headers["Location"]) == (307, f"{home}/issues/1/labels")
    assert issue.labels == set()

    await api.post("issues/1/labels", json={"labels": ["bug"]})

    assert issue.labels == {"bug"}
    assert (await read("issues/1"))["html_url"] == f"{github.url}/acme/gadget/issues/1"


async def test_each_move_has_its_webhook_with_the_same_id(repo, receiver):
    await repo.announce_creation()
    await repo.rename("gadget")
    await repo.transfer("other")
    await repo.delete()

    _, renamed, transferred, _ = receiver.payloads
    assert [action for _, action in receiver.events] == ["created", "renamed", "transferred", "deleted"]
    assert {payload["repository"]["id"] for payload in receiver.payloads} == {repo.id}
    assert renamed["changes"] == {"repository": {"name": {"from": "widget"}}}
    assert transferred["changes"]["owner"]["from"]["organization"]["login"] == "acme"
    assert transferred["repository"]["full_name"] == "other/gadget"


async def test_git_follows_an_old_name_until_a_namesake_takes_it(github, repo):
    old_url = repo.clone_url

    await repo.transfer("other")
    assert await tip_at(old_url) == repo.tip()

    namesake = github.create_repo("acme/widget")
    assert await tip_at(old_url) == namesake.tip() != repo.tip()


async def test_a_namesake_ends_the_redirect_for_good(github, repo, alice, api, read):
    await alice.open_issue(repo, "Old")
    await repo.rename("gadget")

    namesake = github.create_repo("acme/widget")
    await alice.open_issue(namesake, "New")
    assert namesake.id != repo.id
    assert (await read("issues/1"))["title"] == "New"

    await namesake.delete()
    assert (await api.get("issues/1")).status == 404


async def test_a_deleted_repository_is_found_by_neither_name_nor_id(github, repo, api):
    await repo.rename("gadget")

    await repo.delete()

    for path in ("repos/acme/widget", "repos/acme/gadget", f"repositories/{repo.id}"):
        assert (await api.get(f"{github.api_url}/{path}", allow_redirects=False)).status == 404


async def test_a_name_in_use_cannot_be_taken(github, repo):
    github.create_repo("acme/gadget")

    with pytest.raises(ApiError, match="already exists"):
        await repo.rename("Gadget")

    await repo.rename("Widget")
    assert repo.full_name == "acme/Widget"
