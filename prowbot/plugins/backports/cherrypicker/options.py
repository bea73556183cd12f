"""The `cherrypicker` section of prowbot.yaml. Prow has these as flags."""

from typing import Annotated

from pydantic import Field

from prowbot.api import Layered, Options


class PickOptions(Options):
    allow_all: bool = False
    """Anyone may ask for a pick, and not only members of the organisation."""
    use_prow_assignments: bool = True
    """Assign each new pull request to whoever asked for it."""
    label_prefix: Annotated[str, Field(min_length=1)] = "cherrypick/"
    """A label made of this prefix and a branch's name asks for a pick."""
    labels: tuple[str, ...] = ()
    """Added to each new pull request."""
    create_issue_on_conflict: bool = False
    """On a conflict, also open an issue for whoever asked."""
    draft_on_conflict: bool = False
    """On a conflict, open a draft with the conflict markers in it, labelled `do-not-merge/cherry-pick-conflict`."""
    use_fork: bool = False
    """Push to the bot's own fork. An App has none, and where forking is forbidden the repository itself is used."""


OPTIONS = Layered("cherrypicker", PickOptions)
