"""Sets `do-not-merge/invalid-commit-message` if a commit is a fixup, or it or the title would close an issue."""

from collections.abc import Iterator
from typing import Literal

from prowbot.api import OPEN_PULL_REQUESTS, BlockingLabel, Context, Effects, Options, PerRepo, Plugin, SetComment
from prowbot.plugins.shared.closing_keywords import closes_an_issue
from prowbot.plugins.shared.commit_list import TOO_MANY, CommitList, bullets, commit_list

CheckName = Literal["issueClosingKeywords", "fixupPrefix"]

FIXUP_PREFIXES = ("fixup!", "amend!", "squash!")
PROWS_COMMENT = "<!-- [prow:invalid-commit-message] -->"


class MessageCheck(Options):
    name: CheckName
    """`issueClosingKeywords` finds words like `Fixes #12`. `fixupPrefix` finds `fixup!`, `amend!` and `squash!`."""
    disabled: bool = False
    """Switches the check off."""


class MessageOptions(Options):
    checks: tuple[MessageCheck, ...] = ()
    """The checks to switch on or off. A check that is not listed is on."""

    def wants(self, name: CheckName) -> bool:
        return not next((check.disabled for check in self.checks if check.name == name), False)


OPTIONS = PerRepo("invalid_commit_msg", MessageOptions)

plugin = Plugin("invalidcommitmsg", __doc__, options=[OPTIONS])
LABEL = plugin.label(
    "do-not-merge/invalid-commit-message",
    color="e11d21",
    description="Its title or a commit message would close an issue.",
    blocks="Its title or a commit message would close an issue.",
    remedy="Reword that.",
)
blocking_label = BlockingLabel(plugin, LABEL)


@plugin.rule(on=OPEN_PULL_REQUESTS)
async def update_label(ctx: Context) -> Effects:
    if not (listed := await commit_list(ctx)):
        return
    faults = list(_faults(ctx.item.title, listed, ctx.options(OPTIONS)))
    yield blocking_label.update(ctx, failing=bool(faults))
    is_blocked = faults and not await blocking_label.waived_by(ctx)
    yield SetComment("commit-messages", _comment(faults) if is_blocked else None, takes_over=PROWS_COMMENT)


def _faults(title: str, listed: CommitList, options: MessageOptions) -> Iterator[str]:
    keywords, fixups = options.wants("issueClosingKeywords"), options.wants("fixupPrefix")
    if keywords and closes_an_issue(title):
        yield "The title would close an issue, as it goes into the merge commit. Move that to the description."
    if keywords and (found := [commit for commit in listed.commits if commit.closes_an_issue]):
        yield (
            "These commits would close an issue, and again wherever they are copied. "
            f"Reword them with `git rebase -i`, and name the issue in the description.\n\n{bullets(found)}"
        )
    if fixups and (found := [commit for commit in listed.commits if commit.subject.startswith(FIXUP_PREFIXES)]):
        yield f"These commits are fixups. Fold them in with `git rebase -i --autosquash`.\n\n{bullets(found)}"
    if (keywords or fixups) and not listed.complete:
        yield f"{TOO_MANY} Squash some."


def _comment(faults: list[str]) -> str:
    waiver = f"Someone with write access can waive this by removing `{LABEL}`."
    return "\n\n".join(["This pull request cannot merge yet.", *faults, waiver])
