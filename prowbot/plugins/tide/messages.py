"""Fills in `merge_commit_template`."""

from prowbot.model.items import Item
from prowbot.plugins.merging.options import TideOptions


def commit_message(tide: TideOptions, item: Item) -> tuple[str | None, str | None]:
    """Its title and its body. None leaves a part to GitHub."""
    assert item.pull
    pull, (org, _, name) = item.pull, item.ref.repo.partition("/")
    values = {
        "Number": item.ref.number,
        "Title": item.title,
        "Body": item.body,
        "AuthorLogin": item.author,
        "Author": {"Login": item.author},
        "Org": org,
        "Repo": name,
        "NameWithOwner": item.ref.repo,
        "HeadRefName": pull.head_ref,
        "HeadRefOID": pull.head_sha,
        "BaseRefName": pull.base_ref,
    }
    template = tide.template_for(item.ref.repo)
    title, body = (part.render(values) if part else None for part in (template.title, template.body))
    return title or None, body
