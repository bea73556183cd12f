"""Renders the Markdown templates that sit beside a plugin."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from prowbot.model import markdown


@cache
def _environment(package: str) -> Environment:
    # HTML escaping is no use in Markdown. Other people's text goes through the `code` filter instead.
    environment = Environment(
        loader=PackageLoader(package, ""),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {
        "code": markdown.code,
        "listing": markdown.listing,
        "code_listing": markdown.code_listing,
        "counted": markdown.count,
    }
    return environment


def render(package: str, template: str, **values: object) -> str:
    """Render a Jinja template of Markdown from a package's folder. Its `code` filter is `markdown.code`."""
    return _environment(package).get_template(template).render(values).strip()
