"""What the labels that block a merge mean, and what removes each."""

from dataclasses import replace

from prowbot.model.markdown import code, code_listing
from prowbot.plugins.merge.blockers.blocker import Blocker, BlockerKind

DO_NOT_MERGE = "do-not-merge"
HOLD = "do-not-merge/hold"
WORK_IN_PROGRESS = "do-not-merge/work-in-progress"

_KNOWN = {
    HOLD: Blocker(BlockerKind.HOLD, "It is on hold.", "Once that is settled, lift the hold.", "/hold cancel"),
    WORK_IN_PROGRESS: Blocker(BlockerKind.DRAFT, "It is marked as work in progress.", "Take `WIP` out of the title."),
    "needs-rebase": Blocker(BlockerKind.CONFLICT, "It conflicts with its base branch.", "Rebase it and push."),
    "do-not-merge/cherry-pick-conflict": Blocker(
        BlockerKind.CONFLICT, "This backport holds conflict markers.", "Resolve them, push, and remove the label."
    ),
    "bugzilla/invalid-bug": Blocker(
        BlockerKind.BUG,
        "Its bug breaks this branch's rules.",
        "Mend the bug, then have it checked.",
        "/bugzilla refresh",
    ),
    "needs-ok-to-test": Blocker(
        BlockerKind.LABEL, "Its author is not trusted to run tests.", "Ask a member to look at it first.", "/ok-to-test"
    ),
    "cncf-cla: no": Blocker(
        BlockerKind.LABEL, "The CLA is not signed.", "Sign it, then have it checked.", "/check-cla"
    ),
    "dco-signoff: no": Blocker(
        BlockerKind.LABEL, "A commit lacks its sign-off.", "Run `git rebase --signoff` and push."
    ),
    "do-not-merge/blocked-paths": Blocker(
        BlockerKind.LABEL, "It changes files that are closed.", "Leave those files out."
    ),
    "do-not-merge/invalid-owners-file": Blocker(
        BlockerKind.LABEL, "It breaks an OWNERS file.", "Push a fix, or have it checked again.", "/verify-owners"
    ),
    "do-not-merge/contains-merge-commits": Blocker(BlockerKind.LABEL, "It has a merge commit.", "Rebase it and push."),
    "do-not-merge/invalid-commit-message": Blocker(
        BlockerKind.LABEL, "Its title or a commit message would close an issue.", "Reword that."
    ),
    "do-not-merge/release-note-label-needed": Blocker(
        BlockerKind.LABEL, "It has no release note.", "Put one in the description, or say so.", "/release-note-none"
    ),
    "do-not-merge/cherry-pick-not-approved": Blocker(
        BlockerKind.LABEL,
        "It is not approved for this release branch.",
        "Ask a release manager for `cherry-pick-approved`.",
    ),
}
_WANTED = {
    "bugzilla/valid-bug": Blocker(
        BlockerKind.BUG,
        "It names no valid bug.",
        "Start the title with `Bug N:`, or mend the bug.",
        "/bugzilla refresh",
    ),
    "cncf-cla: yes": Blocker(BlockerKind.LABEL, "The CLA is not known to be signed.", "Sign it.", "/check-cla"),
    "dco-signoff: yes": Blocker(
        BlockerKind.LABEL, "Its commits are not all signed off.", "Sign them off.", "/check-dco"
    ),
}


def blocks_by_convention(label: str) -> bool:
    return label.lower() in _KNOWN or label.lower().startswith(DO_NOT_MERGE)


def about_unwanted(label: str) -> Blocker:
    if label.lower() in ("needs-kind", "needs-sig", "needs-priority", "needs-area", "needs-triage"):
        sort = label.lower().removeprefix("needs-")
        return Blocker(BlockerKind.LABEL, f"It has no `{sort}/` label.", "Give it one.", f"/{sort} NAME")
    unknown = Blocker(
        BlockerKind.LABEL, f"It has the label {code(label)}.", "Settle what that stands for, and remove it."
    )
    return _KNOWN.get(label.lower(), unknown)


def about_missing(choice: str) -> Blocker:
    """`a,b` means either."""
    names = [name.strip() for name in choice.split(",")]
    known = _WANTED.get(names[0].lower())
    if known and len(names) == 1:
        return replace(known, needs=names[0])
    why = f"It needs the label {code_listing(names, 'or')}."
    return Blocker(BlockerKind.LABEL, why, "Ask a maintainer how it is earned here.", needs=" or ".join(names))
