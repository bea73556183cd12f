import pytest

OWNERS = {f"part{number}/OWNERS": f"approvers: [bob]\n# {number}\n" for number in range(25)}


@pytest.mark.config("approve", files=OWNERS)
async def test_after_the_first_pull_request_no_other_waits_for_an_owners_file(github, repo, erin):
    await erin.open_pull(repo, files={"part0/a": "x"})
    before = len(github.calls)

    pull = await erin.open_pull(repo, files={"part7/a": "x", "part8/a": "x"})

    assert "part7/OWNERS" in pull.bot_comments[0].body
    assert [call for call in github.calls[before:] if "/git/blobs/" in str(call)] == []
