"""GitHub's rules for commit statuses."""

from prowbot.simulator.github.errors import check_length, invalid
from prowbot.simulator.github.hub import Hub
from prowbot.simulator.github.records import Account, Repo

STATES = ("error", "failure", "pending", "success")
MAX_DESCRIPTION = 140


def create(hub: Hub, repo: Repo, actor: Account, sha: str, context: str, state: str, description: str) -> None:
    repo.require(actor, "write")
    if state not in STATES:
        raise invalid("Status", "state", "state is not included in the list")
    check_length("Status", "description", description, MAX_DESCRIPTION)

    status = {"id": hub.new_id(), "sha": sha, "context": context, "state": state, "description": description or None}
    hub.emit("status", repo, actor, status)
