"""The options that more than one review plugin reads."""

from pydantic import AliasChoices, Field, PositiveInt

from prowbot.api import ByScope, Layered, Options, Pattern, PerRepo, Scopes, Shared


class ApproveOptions(Options):
    require_self_approval: bool = False
    """Authors must type `/approve` too. Otherwise opening a pull request approves the files that its author owns."""
    lgtm_acts_as_approve: bool = False
    """`/lgtm` also approves, and `/lgtm cancel` also withdraws. This holds even without the `lgtm` plugin."""
    ignore_review_state: bool = False
    """An approving review does not approve, and a request for changes does not withdraw."""
    issue_required: bool = False
    """The description must name an issue, unless an approver says `/approve no-issue`."""
    command_help_link: str | None = Field(default=None, alias="commandHelpLink")
    """Where the notifier's link to the commands goes."""
    pr_process_link: str | None = None
    """Where the notifier's link to the review process goes."""


class Filenames(Options):
    owners: str = "OWNERS"
    """What OWNERS files are called."""
    owners_aliases: str = "OWNERS_ALIASES"
    """What the aliases file in the root is called."""


class OwnersOptions(Options):
    skip_collaborators: Scopes = ()
    """Orgs and repositories where OWNERS alone decides, whether or not its people are collaborators."""
    mdyamlrepos: Scopes = ()
    """Orgs and repositories where a `.md` file may name its own owners in a YAML header."""
    filenames: ByScope[Filenames] = {}
    """Other file names, by `ORG` or `ORG/REPO`."""
    labels_denylist: tuple[str, ...] = Field(
        default=("approved", "lgtm"), validation_alias=AliasChoices("labels_denylist", "labels_blacklist")
    )
    """Labels that OWNERS files may not set."""


class DenylistOptions(Options):
    default: tuple[Pattern, ...] = ()
    """OWNERS files are ignored in and below directories that match."""
    repos: ByScope[tuple[Pattern, ...]] = {}
    """More patterns, by `ORG` or `ORG/REPO`."""
    ignore_preconfigured_defaults: bool = False
    """Do not ignore `.git`, `_output` and directories two levels below `vendor`."""


class Quorum(Options):
    paths: tuple[Pattern, ...]
    """The files that need this many approvers."""
    count: PositiveInt
    """How many of their approvers must approve. An author who is one of them counts."""


class ReviewOptions(Options):
    keep_lgtm_on_same_diff: bool = False
    """A push keeps `lgtm` if the diff is the same to the byte, as after a clean rebase."""
    approvals_cover_later_changes: bool = False
    """As in Prow, a changed diff needs no new review by someone in OWNERS, and keeps `cherry-pick-approved`."""
    withdraw_approval_on_change: bool = False
    """A push withdraws a person's approval if it changes the diff of the files that they own."""
    writers_approve_without_owners: bool = False
    """People with write access approve the files that no OWNERS file covers."""
    min_approvers: tuple[Quorum, ...] = ()
    """Files that need more than one approver. Of several entries that match, the highest count applies."""
    anyone_lifts_holds: bool = False
    """Anyone lifts any hold, as in Prow. Otherwise all but members and collaborators lift only their own."""
    protect_holds: bool = False
    """People lift only their own holds. An approver of a changed file lifts anyone's."""

    def quorum(self, path: str) -> int:
        counts = (each.count for each in self.min_approvers if any(pattern.search(path) for pattern in each.paths))
        return max(counts, default=1)


REVIEW = Layered("review", ReviewOptions)
APPROVE = PerRepo("approve", ApproveOptions)
OWNERS = Shared("owners", OwnersOptions)
DENYLISTS = (
    Shared("owners_dir_denylist", DenylistOptions, file="config.yaml"),
    Shared("owners_dir_blacklist", DenylistOptions, file="config.yaml"),  # its name until 2021
)
OWNERS_SECTIONS = (OWNERS, *DENYLISTS)
