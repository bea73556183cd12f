"""Checks that every commit is signed off, and shows that in the status `dco` and a `dco-signoff:` label."""

from urllib.parse import quote

from sqlalchemy import PrimaryKeyConstraint
from sqlalchemy.orm import Mapped, mapped_column

from prowbot.api import (
    OPEN_PULL_REQUESTS,
    Context,
    Effects,
    Options,
    Plugin,
    Pushed,
    Record,
    Reply,
    Retargeted,
    Save,
    SetComment,
    SetLabel,
    SetStatus,
    Shared,
    anyone,
    facts,
    for_repo,
    is_app,
)
from prowbot.plugins.shared.commit_list import TOO_MANY, Commit, CommitList, bullets, commit_list

MAX_AUTHORS = 20  # authors checked for an exemption, at up to three requests each; the rest must sign off
PROWS_COMMENT = "Thanks for your pull request. Before we can look at it"


class DcoOptions(Options):
    skip_dco_check_for_members: bool = False
    """Commits by members of the organisation need no sign-off."""
    skip_dco_check_for_collaborators: bool = False
    """Commits by collaborators, and by members, need no sign-off."""
    trusted_org: str = ""
    """Another organisation whose members count as members."""
    trusted_apps: tuple[str, ...] = ()
    """The Apps whose commits need no sign-off, without `[bot]`."""
    contributing_repo: str = ""
    """The `ORG/REPO` that has the guide to signing off. By default, the pull request's."""
    contributing_branch: str = ""
    """The guide's branch. By default, that repository's default branch."""
    contributing_path: str = ""
    """The guide's path. By default, `CONTRIBUTING.md`."""


class SignOffCheck(Record, kw_only=True):
    """The result of a pull request's last check, which the status `dco` already shows."""

    __tablename__ = "sign_off_checks"
    __table_args__ = (PrimaryKeyConstraint("repo", "number"),)

    revision: Mapped[int]
    complaint: Mapped[str | None] = mapped_column(default=None)  # the comment's text, or None if the check passed


OPTIONS = Shared("dco", dict[str, DcoOptions])

plugin = Plugin("dco", __doc__, options=[OPTIONS])
YES = plugin.label(
    "dco-signoff: yes",
    color="bfe5bf",
    description="Every commit is signed off.",
    if_missing="Its commits are not all signed off.",
    remedy="Sign them off.",
    command="/check-dco",
)
NO = plugin.label(
    "dco-signoff: no",
    color="e11d21",
    description="A commit lacks its Signed-off-by line.",
    blocks="A commit lacks its sign-off.",
    remedy="Run `git rebase --signoff` and push.",
)


@plugin.command("/check-dco", on=OPEN_PULL_REQUESTS, allow=anyone, needs=[facts.fresh_pull])
async def check_dco(ctx: Context) -> Effects:
    """Check the sign-offs again, for example after an author has become a member."""
    last, check = await _last_check(ctx), await _check(ctx)
    if not check:
        yield Reply("there are new commits, which will be checked in a moment.")
        return
    yield Save(check)
    yield _status(ctx, check)
    if check == last:
        yield Reply("the sign-off check still fails." if check.complaint else "the sign-off check still passes.")


@plugin.listen(Pushed, Retargeted, on=OPEN_PULL_REQUESTS)
async def withdraw(ctx: Context, event: Pushed | Retargeted) -> Effects:
    """Remove the label. The rule puts it back before anything is written, unless the commits cannot be read."""
    yield SetLabel(YES, False)


@plugin.rule(on=OPEN_PULL_REQUESTS)
async def update_label(ctx: Context) -> Effects:
    check = await _last_check(ctx)
    if not check:
        if not (check := await _check(ctx)):
            return
        yield Save(check)
        yield _status(ctx, check)
    yield SetLabel(YES, not check.complaint)
    yield SetLabel(NO, bool(check.complaint))
    yield SetComment("dco", check.complaint, takes_over=PROWS_COMMENT)


async def _last_check(ctx: Context) -> SignOffCheck | None:
    return next((check for check in await ctx.records(SignOffCheck) if check.revision == ctx.revision), None)


async def _check(ctx: Context) -> SignOffCheck | None:
    if not (listed := await commit_list(ctx)):
        return None
    unsigned = [commit for commit in listed.commits if not (commit.is_signed_off or commit.is_merge)]
    authors = list(dict.fromkeys(commit.author for commit in unsigned if commit.author))
    exempt = {login for login in authors[:MAX_AUTHORS] if await _is_exempt(ctx, login)}
    lacking = [commit for commit in unsigned if commit.author not in exempt]
    return SignOffCheck(revision=ctx.revision, complaint=_complaint(ctx, listed, lacking))


async def _is_exempt(ctx: Context, login: str) -> bool:
    options = _options(ctx)
    if is_app(login):
        return login.removesuffix("[bot]") in map(str.lower, options.trusted_apps)
    if not (options.skip_dco_check_for_members or options.skip_dco_check_for_collaborators):
        return False
    return (
        (options.skip_dco_check_for_collaborators and await facts.is_collaborator(ctx, login))
        or await facts.is_member(ctx, login)
        or (bool(options.trusted_org) and await facts.is_member(ctx, login, options.trusted_org))
    )


def _complaint(ctx: Context, listed: CommitList, lacking: list[Commit]) -> str | None:
    if lacking:
        return (
            f"The sign-off check fails, because these commits have no `Signed-off-by:` line.\n\n{bullets(lacking)}\n\n"
            "If you agree to the [Developer Certificate of Origin](https://developercertificate.org/), "
            f"run `git rebase --signoff` onto the base branch and force-push. See [the guide]({_guide(ctx)})."
        )
    return None if listed.complete else f"The sign-off check fails. {TOO_MANY} Squash some, or split the pull request."


def _status(ctx: Context, check: SignOffCheck) -> SetStatus:
    if check.complaint:
        return SetStatus(ctx.pull.head_sha, "dco", "failure", "Every commit needs a sign-off.", _guide(ctx))
    return SetStatus(ctx.pull.head_sha, "dco", "success", "No commit lacks a sign-off.", _guide(ctx))


def _guide(ctx: Context) -> str:
    options = _options(ctx)
    repo, branch = options.contributing_repo or ctx.repo, options.contributing_branch or "HEAD"
    path = options.contributing_path or "CONTRIBUTING.md"
    return ctx.web_url + quote(f"/{repo}/blob/{branch}/{path}")


def _options(ctx: Context) -> DcoOptions:
    """Return the narrowest entry of the options. Entries are not merged."""
    entries = for_repo(ctx.options(OPTIONS), ctx.repo)
    return entries[-1] if entries else DcoOptions()
