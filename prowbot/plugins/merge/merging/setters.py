"""Which plugin sets which of the labels that merge queries go by."""

from rapidfuzz.distance import OSA

MAX_SLIPS = 2  # letters; real labels such as `do-not-merge/docs` differ by more

# A name that ends in `/` stands for all labels that start with it.
_SET_BY = {
    "approve": "approved",
    "blockade": "do-not-merge/blocked-paths",
    "bugzilla": "bugzilla/",
    "cherry-pick-approved": "cherry-pick-approved",
    "cherry-pick-unapproved": "do-not-merge/cherry-pick-not-approved",
    "cla": "cncf-cla: yes,cncf-cla: no",
    "dco": "dco-signoff: yes,dco-signoff: no",
    "hold": "do-not-merge/hold",
    "invalidcommitmsg": "do-not-merge/invalid-commit-message",
    "label": "area/,committee/,kind/,language/,priority/,sig/,triage/,wg/",
    "lgtm": "lgtm",
    "lifecycle": "lifecycle/",
    "mergecommitblocker": "do-not-merge/contains-merge-commits",
    "needs-rebase": "needs-rebase",
    "release-note": "release-note,release-note-none,release-note-action-required,"
    "do-not-merge/release-note-label-needed",
    "size": "size/",
    "trigger": "ok-to-test,needs-ok-to-test",
    "verify-owners": "do-not-merge/invalid-owners-file",
    "wip": "do-not-merge/work-in-progress",
}
SETTER = {label: plugin for plugin, labels in _SET_BY.items() for label in labels.split(",")}


def meant_label(written: str) -> str | None:
    """The blocking label of ours that `written` narrowly misses."""
    blocking = (label for label in SETTER if label.startswith(("do-not-merge/", "needs-")))
    return next((label for label in blocking if 0 < OSA.distance(label, written.lower()) <= MAX_SLIPS), None)
