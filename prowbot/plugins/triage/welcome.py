"""Greets an outsider's first pull request in a repository."""

from prowbot.api import OPEN_PULL_REQUESTS, Context, Effects, Opened, Options, PerRepo, Plugin, SetComment, is_app
from prowbot.config.reader import Node, Reader, warn_of_unknown_fields
from prowbot.formats.templates import Template, TemplateError
from prowbot.plugins.jobs.trigger.options import OPTIONS as TRIGGER_OPTIONS
from prowbot.plugins.jobs.trigger.trust import author_is_trusted

DEFAULT_MESSAGE = "Welcome, @{{.AuthorLogin}}, and thank you for your pull request to {{.Org}}/{{.Repo}}."


def _fields(repo: str, author: str) -> dict[str, str]:
    org, _, name = repo.partition("/")
    return {"Org": org, "Repo": name, "AuthorLogin": author, "AuthorName": author}


def _greeting(source: str, repo: str, author: str) -> str:
    return Template(source).render(_fields(repo, author))


class WelcomeOptions(Options):
    message_template: str = ""
    """The greeting, in place of a one-line default. A Go template over `.Org`, `.Repo`, `.AuthorLogin` and
    `.AuthorName`, which is the login too."""
    always_post: bool = False
    """Greet every pull request that a person opens."""


class WelcomeSection(PerRepo[WelcomeOptions]):
    def read(self, node: Node, reader: Reader) -> dict[str, WelcomeOptions]:
        for template in (entry.field("message_template") for entry in node.items()):
            try:
                _greeting(str(template.value), "org/repo", "login")
            except TemplateError as error:
                reader.warn(template, f"{error}; the default greeting is used")
            else:  # fields in template branches that the example did not run may still be unknown
                warn_of_unknown_fields(template, reader, _fields("org/repo", "login"), "the default greeting is used")
        return super().read(node, reader)


OPTIONS = WelcomeSection("welcome", WelcomeOptions)

plugin = Plugin("welcome", __doc__, options=[OPTIONS, TRIGGER_OPTIONS])


def _by_a_person(ctx: Context, event: Opened) -> bool:
    return not is_app(ctx.item.author) and not ctx.is_bot(ctx.item.author)


@plugin.listen(Opened, on=OPEN_PULL_REQUESTS, when=_by_a_person)
async def greet(ctx: Context, event: Opened) -> Effects:
    options = ctx.options(OPTIONS)
    if options.always_post or await _is_a_newcomers_first(ctx):
        try:
            greeting = _greeting(options.message_template or DEFAULT_MESSAGE, ctx.repo, ctx.item.author)
        except TemplateError:
            greeting = _greeting(DEFAULT_MESSAGE, ctx.repo, ctx.item.author)
        yield SetComment("welcome", f"{greeting}\n\n[Commands that work here]({ctx.help_url}).")


async def _is_a_newcomers_first(ctx: Context) -> bool:
    """Return whether this is an outsider's first pull request. Of two opened together, the lower number is first."""
    if await author_is_trusted(ctx):
        return False
    return all(number >= ctx.item.ref.number for number in await ctx.github.items.pull_numbers_by(ctx.item.author))
