"""Where a command works and who may use it. The help text and the check are one object, so they cannot drift apart."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from prowbot.engine.plugin import facts
from prowbot.engine.plugin.context import Context
from prowbot.model.items import Item, State
from prowbot.model.markdown import listing


@dataclass(frozen=True, slots=True)
class ItemFilter:
    description: str  # completes "works only on …"
    includes: Callable[[Item], bool]


ANYWHERE = ItemFilter("issues and pull requests", lambda item: True)
ISSUES = ItemFilter("issues", lambda item: not item.is_pull)
PULL_REQUESTS = ItemFilter("pull requests", lambda item: item.is_pull)
OPEN_PULL_REQUESTS = ItemFilter("open pull requests", lambda item: item.is_pull and item.state is State.OPEN)


@dataclass(frozen=True, slots=True)
class Permission:
    people: tuple[str, ...]
    check: Callable[[Context], Awaitable[bool]]
    named: Callable[[Context], str] | None = None  # for a refusal, where the config says who the people are

    @property
    def description(self) -> str:
        """Completes "is only for …"."""
        return listing(self.people)

    def __or__(self, other: "Permission") -> "Permission":
        """Put the side that needs no request first."""

        async def either(ctx: Context) -> bool:
            return await self.check(ctx) or await other.check(ctx)

        return Permission(self.people + other.people, either)


def permission(people: str) -> Callable[[Callable[[Context], Awaitable[bool]]], Permission]:
    return lambda check: Permission((people,), check)


@permission("anyone")
async def anyone(ctx: Context) -> bool:
    return True


@permission("the author")
async def author(ctx: Context) -> bool:
    return ctx.actor == ctx.item.author


@permission("collaborators")
async def collaborators(ctx: Context) -> bool:
    return await facts.is_collaborator(ctx, ctx.actor)


@permission("members")
async def members(ctx: Context) -> bool:
    return await facts.is_member(ctx, ctx.actor)
