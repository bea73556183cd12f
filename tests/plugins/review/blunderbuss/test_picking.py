import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prowbot.plugins.review.blunderbuss import ReviewerSearch, pick_reviewers
from tests.owners.trees import tree

OWNERS = {
    "OWNERS": "approvers: [boss]\nreviewers: [root, retired]",
    "a/OWNERS": "reviewers: [a1, a2]\nemeritus_reviewers: [retired]",
    "b/OWNERS": "reviewers: [b1]\nrequired_reviewers: [must]",
}
SEARCH = ReviewerSearch(count=1, load={"a1": 1, "retired": 1}, seed="")


@pytest.mark.parametrize(
    ("paths", "wishes", "picked"),
    [
        (["a/x"], {}, ["a2"]),
        (["a/x"], {"count": 3}, ["a2", "a1", "root"]),
        (["a/x"], {"count": 9}, ["a2", "a1", "root", "boss"]),
        (["a/x"], {"count": 9, "use_approvers": False}, ["a2", "a1", "root"]),
        (["a/x"], {"excluded": {"a1", "a2"}}, ["root"]),
        (["a/x"], {"count": 2, "counted": {"a2"}}, ["a1"]),
        (["a/x", "b/x"], {}, ["a2", "b1", "must"]),
        (["a/x", "b/x"], {"most": 1}, ["a2", "must"]),
        (["b/x"], {"busy": {"b1", "must"}}, ["root", "must"]),
    ],
)
def test_the_nearest_and_least_loaded_are_picked(paths, wishes, picked):
    assert pick_reviewers(tree(OWNERS), paths, replace(SEARCH, **wishes)) == picked


DIRECTORIES = ["", "a/", "a/b/", "c/"]
groups = st.lists(st.sampled_from(["alice", "bob", "carol", "dan", "erin"]), max_size=3)
lists = st.fixed_dictionaries(dict.fromkeys(["approvers", "reviewers", "required_reviewers"], groups)).map(json.dumps)
trees = st.dictionaries(st.sampled_from([f"{directory}OWNERS" for directory in DIRECTORIES]), lists, min_size=1)
changes = st.lists(st.sampled_from([f"{directory}x" for directory in DIRECTORIES]), min_size=1)


@given(trees, changes, groups, st.integers(1, 4), st.none() | st.integers(1, 3))
def test_a_pick_is_repeatable_spares_the_excluded_and_leaves_nothing_to_add(files, paths, excluded, count, most):
    search = ReviewerSearch(count=count, most=most, excluded=frozenset(excluded), load={}, seed="1")

    picked = pick_reviewers(tree(files), paths, search)

    assert picked == pick_reviewers(tree(files), reversed(paths), search)
    assert len(picked) == len(set(picked) - set(excluded))
    assert pick_reviewers(tree(files), paths, replace(search, counted=frozenset(picked))) == []
