import pytest

pytestmark = pytest.mark.config(
    "owners-label",
    files={"api/OWNERS": "labels: [Area/API, area/missing, lgtm]", "docs/OWNERS": "labels: [area/docs]"},
)


async def test_labels_come_from_the_base_and_are_never_created_or_removed(repo, erin):
    await repo.create_label("lgtm")
    pull = await erin.open_pull(repo, {"api/types.py": "v1", "api/OWNERS": "labels: [kind/bug]"})
    assert pull.labels == {"area/api"}

    await erin.push(pull, {"api/types.py": "v0\n", "api/OWNERS": None, "docs/guide.md": "v1"})

    assert pull.label_history == [("labeled", "area/api"), ("labeled", "area/docs")]


async def test_a_label_removed_by_hand_stays_off_until_the_next_push(pull, bob, erin):
    await bob.unlabel(pull, "area/api")
    assert pull.labels == set()

    await erin.push(pull)

    assert pull.labels == {"area/api"}
