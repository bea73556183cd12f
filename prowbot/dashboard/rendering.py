"""Renders a package's templates, which may extend and import the shared ones. Every value is escaped."""

import hashlib
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from markupsafe import Markup

from prowbot.dashboard import filters
from prowbot.dashboard.pages import View
from prowbot.dashboard.request import PageRequest
from prowbot.model.markdown import count, listing

if TYPE_CHECKING:
    from jinja2 import Environment

STATIC = Path(__file__).with_name("static")


def render(package: str, view: View, request: PageRequest, **layout: object) -> Markup:
    template = _environment(package).get_template(view.template)
    return Markup(template.render({"request": request, "viewer": request.viewer, **layout, **view.values}))


@cache
def static_url(name: str) -> str:
    """Return a static file's URL. It includes a hash of the content, so browsers may cache it for good."""
    return f"/static/{name}?v={hashlib.sha256((STATIC / name).read_bytes()).hexdigest()[:10]}"


@cache
def _environment(package: str) -> "Environment":
    from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined, pass_context
    from jinja2.runtime import Context

    @pass_context
    def ago(context: Context, then: datetime) -> Markup:
        return filters.ago(then, context["request"].now)

    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package, ""), PackageLoader(__package__ or "")]),
        autoescape=True,
        undefined=StrictUndefined,
        auto_reload=False,
    )
    environment.globals |= {"static": static_url, "label_colour": filters.label_colour}
    environment.filters |= {
        "ago": ago,
        "span": filters.span,
        "prose": filters.prose,
        "web_link": filters.web_link,
        "counted": count,
        "listing": listing,
    }
    return environment
