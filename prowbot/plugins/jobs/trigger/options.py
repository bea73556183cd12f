"""The `triggers` entries of plugins.yaml, and the `trigger` and `retest` sections of prowbot.yaml."""

from pydantic import NonNegativeInt

from prowbot.api import Layered, Options, PerRepo


class TriggerOptions(Options):
    only_org_members: bool = False
    """Do not trust collaborators who are not members."""
    trusted_apps: tuple[str, ...] = ()
    """Apps to trust, without `[bot]`."""
    trusted_org: str | None = None
    """Another organisation whose members are trusted."""
    join_org_url: str | None = None
    """Where strangers are told that they can join."""
    ignore_ok_to_test: bool = False
    """Ignore `ok-to-test`. A trusted person then starts each run on a stranger's pull request."""
    trigger_github_workflows: bool = False
    """`/retest` also reruns failed GitHub Actions runs, and `/ok-to-test` approves those that wait."""


class TrustOptions(Options):
    trust_ends_at_push: bool = False
    """`ok-to-test` is for one commit, and a stranger's next push removes it."""


class RetestOptions(Options):
    enabled: bool = True
    """Naming a scope under `retest` switches the retester on. Set this to false to exempt a narrower scope."""
    max_per_commit: NonNegativeInt = 3
    """How often one head commit is retested."""


OPTIONS = PerRepo("triggers", TriggerOptions)
TRUST = Layered("trigger", TrustOptions)
RETEST = Layered("retest", RetestOptions, opt_in=True)
