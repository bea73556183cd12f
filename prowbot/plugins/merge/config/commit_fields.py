"""The fields that `merge_commit_template` can use, under the names that Tide gives them."""

from datetime import UTC, datetime

from prowbot.api import Item, ItemRef, Pull, State

_BRANCHES = "refs/heads/"


class _NoMilestone(dict[str, str]):
    """A missing milestone, which a template's `if` treats as false and whose title is empty."""

    def __bool__(self) -> bool:
        return False


def commit_fields(item: Item) -> dict[str, object]:
    assert item.pull
    pull, (org, _, name) = item.pull, item.ref.repo.partition("/")
    on_both_levels = {
        "Number": item.ref.number,
        "Title": item.title,
        "Body": item.body,
        "Author": {"Login": item.author},
        "HeadRefName": pull.head_ref,
        "HeadRefOID": pull.head_sha,
    }
    github = {
        **on_both_levels,
        "BaseRef": {"Name": pull.base_ref, "Prefix": _BRANCHES},
        "Repository": {"Name": name, "NameWithOwner": item.ref.repo, "Owner": {"Login": org}},
        "Labels": {"Nodes": [{"Name": label} for label in sorted(item.labels)]},
        "Milestone": {"Title": item.milestone} if item.milestone else _NoMilestone(Title=""),
    }
    return {
        **on_both_levels,
        "AuthorLogin": item.author,
        "Org": org,
        "Repo": name,
        "NameWithOwner": item.ref.repo,
        "BaseRefName": pull.base_ref,
        "BaseRefPrefix": _BRANCHES,
        "GitHub": github,
    }


def example_fields() -> dict[str, object]:
    """Return the fields of a made-up pull request, against which a template is checked when the config loads."""
    at = datetime.min.replace(tzinfo=UTC)
    item = Item(
        ref=ItemRef("org/repo", 1),
        is_pull=True,
        author="login",
        title="title",
        body="body",
        state=State.OPEN,
        url="",
        created_at=at,
        updated_at=at,
        labels=frozenset({"label"}),
        pull=Pull(head_sha="sha", head_ref="topic", head_repo=None, base_ref="main"),
    )
    return commit_fields(item)
