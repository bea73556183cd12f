"""Decides whether a pull request's head commit may be given secrets, for jobs and for Terraform.

It may if only people with write access wrote it, or if one of them has vouched for that very commit. A person vouches
for a commit with `/ok-to-test`, `/test`, an lgtm or an approval.
"""

from dataclasses import replace

from sqlalchemy import JSON, PrimaryKeyConstraint
from sqlalchemy.orm import Mapped, mapped_column

from prowbot.api import Context, Effects, Opened, Pushed, Record, Save, facts, is_app
from prowbot.plugins.jobs.trigger.trust import is_trusted
from prowbot.plugins.review.shared.ledger import Cause, GrantKind, active_grants

UNKNOWN = ""  # in place of a login, where no webhook said who pushed

_GIVEN_IN_PERSON = (Cause.COMMAND, Cause.REVIEW, Cause.LABEL)


class CodeTrust(Record, kw_only=True):
    """Who has pushed to a pull request, and who last vouched for it, in the form of `Accounts.to_stored`."""

    __tablename__ = "code_trust"
    __table_args__ = (PrimaryKeyConstraint("repo", "number"),)

    head_sha: Mapped[str]
    pushers: Mapped[list[str]] = mapped_column(JSON, default_factory=list)
    vouched_by: Mapped[str | None] = mapped_column(default=None)
    vouched_revision: Mapped[int | None] = mapped_column(default=None)


async def may_have_secrets(ctx: Context) -> bool:
    """Whether the head commit may be given secrets. People's rights are read afresh."""
    for login in await vouchers(ctx):
        if await may_vouch(ctx, login):
            return True
    return await is_writers_code(ctx)


async def is_writers_code(ctx: Context) -> bool:
    """Whether the author, the fork's owner and everyone who pushed have write access."""
    for login in await people_behind(ctx):
        if not await _has_write_access(ctx, login):
            return False
    return True


async def vouchers(ctx: Context) -> list[str]:
    """List those who have vouched for, approved or given an lgtm to the head commit, whatever their rights.

    The author's approval is left out, because their own push carries it over to commits that others have pushed.
    """
    trust = await _current(ctx)
    logins = []
    if trust.vouched_by and trust.vouched_revision == ctx.revision:
        logins.append(ctx.accounts.from_stored(trust.vouched_by))
    for kind in (GrantKind.LGTM, GrantKind.APPROVAL):
        for login, entry in (await active_grants(ctx, kind)).items():
            is_of_head = (entry.revision, entry.head_sha) == (ctx.revision, ctx.pull.head_sha)
            if is_of_head and entry.cause in _GIVEN_IN_PERSON and not entry.adopted and login != ctx.item.author:
                logins.append(login)
    return list(dict.fromkeys(logins))


async def may_vouch(ctx: Context, login: str) -> bool:
    """Whether this is a person with write access. A bot has read no code, so it cannot vouch for any."""
    return bool(login) and not is_app(login) and not ctx.is_bot(login) and await facts.can_write(ctx, login)


async def vouch(ctx: Context, login: str) -> list[Save]:
    """Record that this person vouches for the head commit, if they may. The caller checks that they saw that commit."""
    if not await may_vouch(ctx, login):
        return []
    return [Save(replace(await _current(ctx), vouched_by=ctx.accounts.to_stored(login), vouched_revision=ctx.revision))]


async def withdraw_vouching(ctx: Context) -> Save:
    return Save(replace(await _current(ctx), vouched_by=None, vouched_revision=None))


async def people_behind(ctx: Context) -> list[str]:
    """List the author, the fork's owner and those who pushed. Any of them can have put code into the head commit."""
    pushers = [ctx.accounts.from_stored(pusher) for pusher in (await _current(ctx)).pushers]
    if _is_from_own_branch(ctx):
        others = [login for login in pushers if login != UNKNOWN]  # only write access lets anyone push there
    else:
        others = [(ctx.pull.head_repo or UNKNOWN).partition("/")[0].lower(), *pushers]
    return list(dict.fromkeys([ctx.item.author, *others]))


async def record_pusher(ctx: Context, event: Opened | Pushed) -> Effects:
    """Record who pushed the head commit. Each plugin that gives secrets registers this, so it may run twice."""
    stored = next(iter(await ctx.records(CodeTrust)), None)
    if isinstance(event, Opened):
        if not (stored or ctx.moved_since):
            yield Save(CodeTrust(head_sha=ctx.pull.head_sha))
        return

    # The actor is the pusher only if this is the push's own webhook, and no earlier push was missed.
    actor_pushed = ctx.origin.head == event.before and (
        not stored or stored.head_sha in (event.before, ctx.pull.head_sha)
    )
    earlier = stored.pushers if stored else []
    if stored and stored.vouched_by and stored.vouched_revision == ctx.revision - 1:
        earlier = [stored.vouched_by]  # vouching for the previous head covers those who pushed it
    pushers = {*earlier, ctx.accounts.to_stored(ctx.actor)} if actor_pushed else {*earlier, UNKNOWN}

    trust = CodeTrust(head_sha=ctx.pull.head_sha, pushers=sorted(pushers))
    if stored and stored.vouched_revision == ctx.revision:
        trust = replace(trust, vouched_by=stored.vouched_by, vouched_revision=stored.vouched_revision)
    yield Save(trust)


async def _current(ctx: Context) -> CodeTrust:
    """Return the record for the head commit. If its push had no webhook, one of its pushers is unknown."""
    stored = next(iter(await ctx.records(CodeTrust)), None)
    if stored and stored.head_sha == ctx.pull.head_sha:
        return stored
    earlier = stored.pushers if stored else []
    return CodeTrust(head_sha=ctx.pull.head_sha, pushers=sorted({*earlier, UNKNOWN}))


async def _has_write_access(ctx: Context, login: str) -> bool:
    """Return whether the account has write access.

    GitHub does not report an App's rights, but a trusted App that works on the repository's own branch can write.
    """
    if ctx.is_bot(login):
        return True
    if is_app(login):
        return _is_from_own_branch(ctx) and await is_trusted(ctx, login)
    return await may_vouch(ctx, login)


def _is_from_own_branch(ctx: Context) -> bool:
    return (ctx.pull.head_repo or "").lower() == ctx.repo.lower()
