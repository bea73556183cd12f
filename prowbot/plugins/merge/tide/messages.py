"""Fills in `merge_commit_template`."""

from prowbot.model.items import Item
from prowbot.plugins.merge.merging.commit_fields import commit_fields
from prowbot.plugins.merge.merging.options import TideOptions


def commit_message(tide: TideOptions, item: Item) -> tuple[str | None, str | None]:
    """Return the title and the body, where None leaves a part to GitHub. Raises TemplateError."""
    template, values = tide.template_for(item.ref.repo), commit_fields(item)
    title, body = (part.render(values) if part else None for part in (template.title, template.body))
    return title or None, body
