"""Corrects the message of a squash or merge commit, so that a backport passes the checks that its source passed.

A backport gets no exemption. Its commits are checked like any others, so imitating a backport gains nothing.
"""

import re
from dataclasses import dataclass

from prowbot.api import Item, TaskContext
from prowbot.plugins.checks import dco, invalidcommitmsg
from prowbot.plugins.shared.closing_keywords import without_closing
from prowbot.plugins.shared.commit_list import SIGN_OFF

_ORIGIN = "(cherry picked from commit "


@dataclass(frozen=True, slots=True, kw_only=True)
class Rewording:
    """The corrections for one backport. Call it with a commit message to get the corrected message."""

    sign_offs: tuple[str, ...] = ()
    own_messages: frozenset[str] = frozenset()  # the source's commit messages; these get no added sign-off
    restores_author: bool = False  # the source passed `dco` only because its authors are exempt, so keep the author
    removes_keywords: bool = False
    removes_fixup_prefix: bool = False

    def __call__(self, message: bytes) -> bytes:
        text = message.decode(errors="surrogateescape")
        is_own = text.rpartition(_ORIGIN)[0].strip() in self.own_messages
        if not is_own and not SIGN_OFF.search(text):
            text += "".join(f"{line}\n" for line in self.sign_offs)
        if self.removes_keywords:
            text = without_closing(text)
        if self.removes_fixup_prefix and text.startswith(invalidcommitmsg.FIXUP_PREFIXES):
            text = text.replace("!", ":", 1)
        return text.encode(errors="surrogateescape")


async def rewording_for(ctx: TaskContext, source: Item) -> Rewording:
    """Choose the corrections for the checks that are enabled and that the source passed."""
    repo = source.ref.repo
    plugins = ctx.config.plugins_for(repo)
    is_valid = invalidcommitmsg.plugin.name in plugins and not source.has_label(invalidcommitmsg.LABEL)
    checks = ctx.config.options(invalidcommitmsg.OPTIONS, repo)

    commits = await ctx.reader(repo).commits.of_pull(source.ref.number) if dco.plugin.name in plugins else ()
    messages = [commit.message for commit in commits if len(commit.parents) < 2]
    is_signed_off = source.has_label(dco.YES) or all(map(SIGN_OFF.search, messages))
    lines = [line.strip() for message in messages for line in re.split("[\r\n]", message) if SIGN_OFF.search(line)]
    return Rewording(
        sign_offs=tuple(dict.fromkeys(lines)) if is_signed_off else (),
        own_messages=frozenset(message.strip() for message in messages),
        restores_author=source.has_label(dco.YES) and not lines,
        removes_keywords=is_valid and checks.wants("issueClosingKeywords"),
        removes_fixup_prefix=is_valid and checks.wants("fixupPrefix"),
    )
