import pytest


@pytest.fixture(autouse=True)
async def no_hold_label(repo):
    await repo.delete_label("do-not-merge/hold")


async def test_a_label_gets_its_colour_and_description_on_first_use_only(repo, alice, github):
    first, second = await alice.open_pull(repo), await alice.open_pull(repo)

    await alice.comment(first, "/hold")
    assert repo.label_looks["do-not-merge/hold"] == ("e11d21", "Someone has said /hold. /unhold lifts it.")

    repo.record.labels["do-not-merge/hold"].color = "123456"
    await alice.comment(second, "/hold")
    assert repo.label_looks["do-not-merge/hold"][0] == "123456"


@pytest.mark.config("hold", labels_yaml="orgs: {acme: {labels: [{name: do-not-merge/hold, color: 00ff00}]}}")
async def test_the_config_folders_file_comes_first(repo, alice):
    await alice.comment(await alice.open_pull(repo), "/hold")

    assert repo.label_looks["do-not-merge/hold"] == ("00ff00", "")
