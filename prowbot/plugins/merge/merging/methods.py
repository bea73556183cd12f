"""How a pull request is to be merged."""

from prowbot.model.items import Item
from prowbot.plugins.merge.merging.options import TideOptions


def methods_by_label(tide: TideOptions, item: Item) -> dict[str, str]:
    """The labels among the item's that ask for a method, with that method."""
    labels = {tide.squash_label: "squash", tide.rebase_label: "rebase", tide.merge_label: "merge"}
    return {label: method for label, method in labels.items() if label and item.has_label(label)}


def method_of(tide: TideOptions, item: Item) -> str:
    assert item.pull
    return next(iter(methods_by_label(tide, item).values()), tide.method_for(item.ref.repo, item.pull.base_ref))
