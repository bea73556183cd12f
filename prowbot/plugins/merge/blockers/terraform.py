"""Our own Terraform statuses wait for people, however long. They are no checks that hang or that are run again."""

from prowbot.model.checks import Check, CheckState
from prowbot.model.markdown import code
from prowbot.plugins.merge.blockers.blocker import Blocker, Kind
from prowbot.plugins.merge.blockers.situation import Situation

PLAN = "terraform/plan"
APPLY = "terraform/apply"


def is_terraform(situation: Situation, check: Check) -> bool:
    return "terraform" in situation.plugins and check.name in (PLAN, APPLY)


def terraform_blocker(situation: Situation, check: Check) -> Blocker:
    name = code(check.name)
    if check.state is CheckState.FAILED:
        remedy = "Read the Terraform comment, then plan again."
        return Blocker(Kind.FAILING, f"{name} failed.", remedy, "/terraform plan", check.url)
    if any(other.name == PLAN and other.state is CheckState.PASSED for other in situation.checks):
        remedy = "Once this is approved, an approver of the projects applies the plans."
        return Blocker(Kind.CHECKING, f"{name} waits for an apply.", remedy, "/terraform apply", check.url)
    remedy = "The Terraform comment says whether one is running, needs a lock or has to be asked for."
    return Blocker(Kind.CHECKING, f"{name} waits for a plan.", remedy, link=check.url)
