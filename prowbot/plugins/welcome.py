"""Greets an outsider's first pull request in a repository."""

import re

from prowbot.config import Options, PerRepo
from prowbot.config.reader import Node, Reader
from prowbot.engine.access import OPEN_PULL_REQUESTS
from prowbot.engine.context import Context
from prowbot.engine.plugin import Effects, Plugin
from prowbot.engine.replies import help_url
from prowbot.model.effects import SetComment
from prowbot.model.events import Opened
from prowbot.model.items import is_app
from prowbot.plugins.trigger.options import OPTIONS as TRIGGER_OPTIONS
from prowbot.plugins.trigger.trust import author_is_trusted

DEFAULT_MESSAGE = "Welcome, @{{.AuthorLogin}}, and thank you for your pull request to {{.Org}}/{{.Repo}}."

_FIELD = re.compile(r"\{\{\s*\.(Org|Repo|AuthorLogin|AuthorName)\s*\}\}")


class WelcomeOptions(Options):
    message_template: str = ""
    """The greeting, in place of a one-line default. `{{.Org}}`, `{{.Repo}}` and `{{.AuthorLogin}}` are filled in,
    and `{{.AuthorName}}` with the login too."""
    always_post: bool = False
    """Greet every pull request that a person opens."""


class WelcomeSection(PerRepo[WelcomeOptions]):
    def read(self, node: Node, reader: Reader) -> dict[str, WelcomeOptions]:
        for entry in node.items():
            template = entry.child("message_template")
            if "{{" in _FIELD.sub("", str(template.value)):
                reader.warn(template, "only fields such as `{{.Org}}` are filled in; the rest is posted as written")
        return super().read(node, reader)


OPTIONS = WelcomeSection("welcome", WelcomeOptions)

plugin = Plugin("welcome", __doc__, options=[OPTIONS, TRIGGER_OPTIONS])


def _by_a_person(ctx: Context, event: Opened) -> bool:
    return not is_app(ctx.item.author) and not ctx.is_ours(ctx.item.author)


@plugin.listen(Opened, on=OPEN_PULL_REQUESTS, when=_by_a_person)
async def greet(ctx: Context, event: Opened) -> Effects:
    options = ctx.options(OPTIONS)
    if options.always_post or await _is_a_newcomers_first(ctx):
        org, _, repo = ctx.repo.partition("/")
        fields = {"Org": org, "Repo": repo, "AuthorLogin": ctx.item.author, "AuthorName": ctx.item.author}
        template = options.message_template or DEFAULT_MESSAGE
        greeting = _FIELD.sub(lambda field: fields[field[1]], template)
        yield SetComment("welcome", f"{greeting}\n\n[Commands that work here]({help_url(ctx.public_url, ctx.repo)}).")


async def _is_a_newcomers_first(ctx: Context) -> bool:
    """By number, so that of two opened together exactly one is greeted."""
    if await author_is_trusted(ctx):
        return False
    return all(number >= ctx.item.ref.number for number in await ctx.github.items.pull_numbers_by(ctx.item.author))
