"""The `lgtm` entries of plugins.yaml."""

from prowbot.api import Options, PerRepo


class LgtmOptions(Options):
    review_acts_as_lgtm: bool = False
    """An approving review acts as `/lgtm`, and a request for changes as `/lgtm cancel`."""
    store_tree_hash: bool = False
    """A push keeps `lgtm` if it leaves the tree as it was, as a squash does. Losing it asks the assignees again."""
    trusted_team_for_sticky_lgtm: str | None = None
    """The display name of a team whose members' pull requests keep `lgtm` through pushes."""


OPTIONS = PerRepo("lgtm", LgtmOptions)
