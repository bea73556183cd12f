"""Decides whether a word is a slip of the fingers. It is stricter than a search: a wrong guess is a needless reply."""

from collections.abc import Iterable

from rapidfuzz.distance import OSA

_PROW = """
    approve area assign auto-cc bugzilla cc check-cla cherry-pick cherrypick close committee good-first-issue help hold
    jira kind label language lgtm lifecycle lint meow milestone ok-to-test override priority release-note-edit
    release-note-none remove-approve remove-area remove-help remove-hold remove-kind remove-label remove-lgtm
    remove-lifecycle remove-priority remove-sig remove-triage remove-wg reopen retest retest-required retitle sig skip
    test triage unassign uncc unhold verify-owners wg woof
"""
_OTHER_BOTS = "apply azp backport build ci cla clone deploy easycla improve merge plan rebase release reset review"
_FOLDERS = "assets bin dev etc helm home host lib opt src temp tests text tmp usr var"

KNOWN_ELSEWHERE = frozenset(f"{_PROW} {_OTHER_BOTS} {_FOLDERS}".split())
"""Names that mean something of their own, and so are never taken for typos."""

_SHORT = 3  # one edit away from `cc` or `sig` is simply another word
_MEDIUM = 5  # `fold`, `find` and `lose` are words too, and a typist seldom misses the first letter
_LONG = 12


def is_slip(typed: str, meant: str) -> bool:
    """Whether `typed` is `meant` but for its hyphens and one edit, or two in a long name."""
    typed, meant = _letters(typed), _letters(meant)
    if len(meant) <= _SHORT:
        return typed == meant
    if len(meant) <= _MEDIUM and typed[:1] != meant[0]:
        return typed == meant[1] + meant[0] + meant[2:]

    edits = 2 if len(meant) >= _LONG else 1
    return OSA.distance(typed, meant, score_cutoff=edits) <= edits


def intended_name(typed: str, names: Iterable[str]) -> str | None:
    slips = [name for name in names if is_slip(typed, name)]
    return min(slips, key=lambda name: (OSA.distance(typed, name), name), default=None)


def _letters(text: str) -> str:
    return text.lower().replace("-", "").replace("_", "").replace(" ", "")
