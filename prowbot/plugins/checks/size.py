"""Labels a pull request from `size/XS` to `size/XXL` by the lines that it changes, not counting generated files."""

import asyncio
from functools import partial

from pydantic import NonNegativeInt, ValidationInfo, field_validator

from prowbot.api import OPEN_PULL_REQUESTS, Context, Effects, Options, Plugin, SetLabel, Shared, facts, markdown
from prowbot.plugins.checks.generated_files import generated_on_base

PREFIX = "size/"


class SizeOptions(Options):
    s: NonNegativeInt = 10
    """The fewest changed lines for `size/S`. Here and below, 0 stands for the default."""
    m: NonNegativeInt = 30
    """The fewest changed lines for `size/M`."""
    l: NonNegativeInt = 100  # noqa: E741
    """The fewest changed lines for `size/L`."""
    xl: NonNegativeInt = 500
    """The fewest changed lines for `size/XL`."""
    xxl: NonNegativeInt = 1000
    """The fewest changed lines for `size/XXL`."""

    @field_validator("*")
    @classmethod
    def _zero_is_the_default(cls, lines: int, info: ValidationInfo) -> int:
        return lines or int(cls.model_fields[str(info.field_name)].default)

    def size_of(self, lines: int) -> str:
        bounds = {"S": self.s, "M": self.m, "L": self.l, "XL": self.xl, "XXL": self.xxl}
        return next((size for size in reversed(bounds) if lines >= bounds[size]), "XS")


OPTIONS = Shared("size", SizeOptions)

plugin = Plugin("size", __doc__, options=[OPTIONS])
plugin.label("size/XS", color="009900", description="A tiny change.")
plugin.label("size/S", color="77bb00", description="A small change.")
plugin.label("size/M", color="eebb00", description="A change of medium size.")
plugin.label("size/L", color="ee9900", description="A large change.")
plugin.label("size/XL", color="ee5500", description="A very large change.")
plugin.label("size/XXL", color="ee0000", description="A huge change.")


class _FilesNotListed(Exception):
    """Raised while the list of changed files is incomplete, so that no size is cached."""


@plugin.rule(on=OPEN_PULL_REQUESTS)
async def update_label(ctx: Context) -> Effects:
    key = f"changed lines {facts.diff_key(ctx)}"
    try:
        lines: int | None = await ctx.cache.fixed(key, int | None, partial(_changed_lines, ctx))
    except _FilesNotListed:
        lines = None
    if lines is None:
        wanted, because = f"{PREFIX}XXL", "it changes more files than GitHub lists"
    else:
        wanted, because = PREFIX + ctx.options(OPTIONS).size_of(lines), f"it changes {markdown.count(lines, 'line')}"

    yield SetLabel(wanted, because=because)
    for label in sorted(ctx.item.labels):
        if label.lower().startswith(PREFIX) and label.lower() != wanted.lower():
            yield SetLabel(label, False, because=because)


async def _changed_lines(ctx: Context) -> int | None:
    """Count the changed lines, or return None when there are too many files to tell."""
    changes, generated = await asyncio.gather(facts.changed_files(ctx), generated_on_base(ctx))
    if len(changes.files) >= facts.MAX_LISTED_FILES:
        return None
    if not changes.complete:
        raise _FilesNotListed
    lines = (file.additions + file.deletions for file in changes.files if not generated.includes(file.path))
    return await asyncio.to_thread(sum, lines)
