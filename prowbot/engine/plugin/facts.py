"""What handlers commonly need to know. Name a fact in `needs`, and it is fetched in parallel with the others."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from prowbot.engine.plugin.context import Context, fact
from prowbot.github.reads.diffs import Comparison
from prowbot.github.reads.people import Access
from prowbot.model.accounts import Collaborators, is_qualified
from prowbot.model.errors import DiffTooSlow, Gone, NotYet
from prowbot.model.items import ChangedFile, History, Item, State, is_app
from prowbot.model.webhooks import RepoPart

Files = tuple[ChangedFile, ...]

MAX_LISTED_FILES = 3000  # GitHub's
LABELS_AGE = timedelta(minutes=10)
COLLABORATORS_AGE = timedelta(hours=1)
LOGIN_AGE = timedelta(minutes=1)  # after this, the login in a webhook may be someone else's


def repo_key(repo: str, part: RepoPart) -> str:
    return f"{part} {repo}"


def collaborators_key(repo: str) -> str:
    return f"{repo_key(repo, RepoPart.COLLABORATORS)} by id"


def tip_key(repo: str, branch: str) -> str:
    return f"tip {repo} {branch}"


@fact
async def fresh_pull(ctx: Context) -> Item:
    """As a need, brings `ctx.pull` up to date before any handler runs, and raises the events that we had missed."""
    ctx.scope.fresh_pull = await ctx.github.items.pull(ctx.item.ref.number)
    ctx.accounts.record(ctx.scope.fresh_pull.accounts)
    return ctx.scope.fresh_pull


@fact
async def history(ctx: Context) -> History:
    ctx.scope.history = await ctx.github.items.history(ctx.item.ref.number, ctx.item.is_pull)
    ctx.accounts.record(ctx.scope.history.accounts)
    return ctx.scope.history


async def is_collaborator(ctx: Context, login: str) -> bool:
    return await ask_about(ctx, login, ctx.github.people.is_collaborator)


async def can_write(ctx: Context, login: str) -> bool:
    return (await _access(ctx, login)).can_write


async def is_known_writer(ctx: Context, login: str, afresh: bool = False) -> bool:
    """Like `can_write`, but for rules: the answer is kept until a webhook says that the collaborators have changed."""
    read = ctx.cache.fresh if afresh else ctx.cache.recent
    key = f"{repo_key(ctx.repo, RepoPart.COLLABORATORS)} {ctx.accounts.to_stored(login)} can write"
    return await read(key, bool, partial(can_write, ctx, login))


async def is_admin(ctx: Context, login: str) -> bool:
    return (await _access(ctx, login)).is_admin


async def is_member(ctx: Context, login: str) -> bool:
    return await ask_about(ctx, login, ctx.github.people.is_member)


async def in_team(ctx: Context, slug: str, login: str) -> bool:
    return await ask_about(ctx, login, ctx.github.people.in_team, slug)


async def ask_about(ctx: Context, login: str, question: Callable[..., Awaitable[bool]], *before: str) -> bool:
    """Ask a question whose answer names no account, so first make sure of a login that may have changed hands."""
    is_late = login == ctx.actor and ctx.now - ctx.origin.stamp.at > LOGIN_AGE
    if is_qualified(login) or (is_late and ctx.origin.actor_id and not is_app(login)):
        await _access(ctx, login)
    login = ctx.accounts.latest(login)
    return not is_qualified(login) and await _answer(ctx, question, *before, login)


@fact
async def _answer(ctx: Context, question: Callable[..., Awaitable[bool]], *arguments: str) -> bool:
    return await question(*arguments)


async def _access(ctx: Context, login: str) -> Access:
    """Read the access of the account that we know by this login, under its new login if it has been renamed."""
    id = ctx.accounts.id_of(login)
    access = await _access_of_holder(ctx, ctx.accounts.latest(login))
    if id is None or access.account_id == id or is_app(login):
        return access

    await (collaborators(ctx) if is_qualified(login) else fresh_collaborators(ctx))  # the list has the new login
    access = await _access_of_holder(ctx, ctx.accounts.login_of(login, id))
    return access if access.account_id == id else Access()


@fact
async def _access_of_holder(ctx: Context, login: str) -> Access:
    access = Access() if is_qualified(login) else await ctx.github.people.access(login)
    if access.account_id:
        ctx.accounts.record_holder(login, access.account_id)
    return access


@dataclass(frozen=True, slots=True)
class Changes:
    files: Files
    complete: bool  # False when GitHub cut the list short, or could give none

    @property
    def paths(self) -> list[str]:
        """A moved file counts at its old path too."""
        return sorted({path for file in self.files for path in (file.path, file.previous_path) if path})


async def changed_files(ctx: Context) -> Changes:
    """Return the files that this head changes on this base. They are read once for each revision."""
    key = f"changes {diff_key(ctx)} {ctx.pull.changed_files}"
    changes = await ctx.cache.fixed(key, Changes, partial(_read_changes, ctx))
    if changes.complete:
        return changes
    whole = await ctx.cache.kept(whole_list_key(ctx), Files)
    return Changes(whole, complete=True) if whole else changes


async def _read_changes(ctx: Context) -> Changes:
    """Take the pull request's own list if it is this head's. Otherwise compare commits, or leave it to git."""
    is_merged, expected = ctx.item.state is State.MERGED, ctx.pull.changed_files
    if is_merged or not was_retargeted(ctx):
        try:
            listed = await ctx.github.diffs.files(ctx.item.ref.number, ctx.pull.head_sha)
        except DiffTooSlow:
            return Changes((), complete=False)

        count = len(listed.files)
        is_whole = count == expected if expected else count < MAX_LISTED_FILES
        if is_merged or (listed.is_of_head and (is_whole or count >= MAX_LISTED_FILES)):
            return Changes(listed.files, complete=is_whole)

    compared = await comparison(ctx)
    return Changes(compared.files, compared.has_all_files) if compared else Changes((), complete=False)


def was_retargeted(ctx: Context) -> bool:
    """Say whether GitHub's lists of files and commits may be those for another base, which nothing in them shows."""
    return ctx.scope.snapshot.retargeted_in == ctx.revision


def diff_key(ctx: Context) -> str:
    """Return the part of a cache key that changes whenever the pull request's diff must be read again."""
    return f"{ctx.item.ref} {ctx.revision} {ctx.pull.head_sha} {was_retargeted(ctx)}"


@fact
async def comparison(ctx: Context) -> Comparison | None:
    """Compare the head with the base branch. None if GitHub cannot. Once it is merged, nothing differs."""
    tip = await fresh_base_tip(ctx)
    try:
        return await ctx.github.diffs.compare(tip, ctx.pull.head_sha) if tip else None
    except (DiffTooSlow, Gone, NotYet):
        return None


def whole_list_key(ctx: Context) -> str:
    """Where a worker leaves the list that it has read from git."""
    return f"all files {ctx.item.ref} {ctx.revision} {ctx.pull.head_sha}"


async def base_tip(ctx: Context) -> str | None:
    """The base branch's commit when we last looked. None if the branch is gone."""
    branch = ctx.pull.base_ref
    return await ctx.cache.recent(tip_key(ctx.repo, branch), str | None, partial(ctx.github.contents.tip, branch))


async def fresh_base_tip(ctx: Context) -> str | None:
    return await _fresh_tip(ctx, ctx.pull.base_ref)


@fact
async def _fresh_tip(ctx: Context, branch: str) -> str | None:
    return await ctx.cache.fresh(tip_key(ctx.repo, branch), str | None, partial(ctx.github.contents.tip, branch))


async def collaborators(ctx: Context, max_age: timedelta | None = None) -> frozenset[str]:
    """Their logins. The list is read afresh if it differs from what we know of someone on this item."""
    read = partial(_read_collaborators, ctx)
    people = await ctx.cache.recent(collaborators_key(ctx.repo), Collaborators, read, max_age)
    return (await fresh_collaborators(ctx) if ctx.accounts.disagree_with(people) else people).names


async def recent_collaborators(ctx: Context) -> frozenset[str]:
    return await collaborators(ctx, COLLABORATORS_AGE)


async def confirmed_collaborator(ctx: Context, login: str) -> bool:
    """Asks afresh, and corrects our list of collaborators if it says otherwise."""
    confirmed = await is_collaborator(ctx, login)
    if confirmed != (login in await collaborators(ctx)):
        await fresh_collaborators(ctx)
    return await is_collaborator(ctx, login)  # under the new login, if the list has shown one


@fact
async def fresh_collaborators(ctx: Context) -> Collaborators:
    return await ctx.cache.fresh(collaborators_key(ctx.repo), Collaborators, partial(_read_collaborators, ctx))


@fact
async def _read_collaborators(ctx: Context) -> Collaborators:
    people = await ctx.github.people.collaborators()
    ctx.accounts.correct(people)
    return people


async def repo_labels(ctx: Context, wanted: list[str]) -> dict[str, str]:
    """The repository's labels by their lower-case names. Read afresh if our copy lacks one that is wanted."""
    key = repo_key(ctx.repo, RepoPart.LABELS)
    names = await ctx.cache.recent(key, tuple[str, ...], partial(_read_labels, ctx), LABELS_AGE)
    if not {name.lower() for name in wanted} <= {name.lower() for name in names}:
        names = await ctx.cache.fresh(key, tuple[str, ...], partial(_read_labels, ctx))
    return {name.lower(): name for name in names}


@fact
async def _read_labels(ctx: Context) -> tuple[str, ...]:
    return await ctx.github.items.label_names()
