"""The options for merging that Prow has no key for."""

from datetime import timedelta

from prowbot.config import Layered, Options
from prowbot.formats.durations import Duration

CONTEXT = "tide"


class MergeOptions(Options):
    status_only: bool = False
    """Report the blockers in the `tide` status, and leave the merge button to people."""
    non_blocking_labels: tuple[str, ...] = ()
    """`do-not-merge/` labels that block only where a query lists them under `missingLabels`. A hold always blocks."""
    retest_on_new_base: bool = True
    """Required jobs must have passed on the base branch's present tip. If false, a pass on the head is enough."""
    settle_time: Duration = timedelta(minutes=1)
    """How long checks are given to appear on a new head. Nothing merges sooner, whatever has passed."""
    check_timeout: Duration = timedelta(hours=4)
    """How long another system's check may stay pending or absent, or a job wait to start, before it counts as hung."""


MERGE = Layered("merge", MergeOptions)
