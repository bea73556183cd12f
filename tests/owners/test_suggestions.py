import pytest

from prowbot.owners import Suggestions, compute_coverage, suggest
from tests.owners.trees import STOP, tree

OWNERS = tree(
    {
        "OWNERS": "approvers: [root]",
        "a/OWNERS": "approvers: [alice, both]",
        "b/OWNERS": "approvers: [bob, both]",
        "c/OWNERS": "approvers: [carol]",
        "old/OWNERS": "approvers: [olga]\nemeritus_approvers: [olga]",
        "shut/OWNERS": "approvers: [carol]" + STOP,
        "many/OWNERS": "approvers: [p, q, r, s]",
    }
)


@pytest.mark.parametrize(
    ("paths", "author", "assignees", "expected"),
    [
        (["a/x", "b/x"], "dan", [], Suggestions(assign=("both",))),
        (["a/x", "b/x", "c/x"], "dan", [], Suggestions(assign=("both", "carol"))),
        (["a/x", "c/x", "x"], "dan", [], Suggestions(assign=("root",))),
        (["a/x", "b/x"], "Both", ["both"], Suggestions(assign=("alice", "bob"))),
        (["c/x"], "carol", [], Suggestions(assign=("root",))),
        (["c/x", "shut/x"], "carol", [], Suggestions(assign=("carol", "root"))),
        (["old/x"], "dan", [], Suggestions(assign=("root",))),
        (["a/x", "shut/x"], "dan", ["Root", "stranger"], Suggestions(ask=("root",), assign=("carol",))),
    ],
)
def test_who_is_suggested(paths, author, assignees, expected):
    assert suggest(compute_coverage(OWNERS, paths, []), author=author, assignees=assignees, seed=1) == expected


def test_nobody_is_suggested_for_what_is_approved():
    assert (
        suggest(compute_coverage(OWNERS, ["a/x"], ["bob", "alice"]), author="dan", assignees=["root"], seed=1)
        == Suggestions()
    )


def test_the_seed_spreads_the_load_alike_in_every_process():
    coverage = compute_coverage(OWNERS, ["many/x"], [])

    picks = [suggest(coverage, author="dan", assignees=[], seed=seed).assign[0] for seed in range(12)]

    assert "".join(picks) == "qqqqpsrrrrqr"
