"""Decides whether a pull request's head commit may be planned."""

from prowbot.api import Context
from prowbot.plugins.jobs.trigger.code_trust import may_have_secrets, people_behind
from prowbot.plugins.jobs.trigger.trust import is_trusted
from prowbot.plugins.terraform.options import OPTIONS
from prowbot.runners.options import RUNNERS


async def may_be_planned(ctx: Context) -> bool:
    """Apply the rule for jobs: a plan with secrets needs a writer's code or word, and any other, trusted people."""
    if await may_have_secrets(ctx):
        return True
    if _is_given_secrets(ctx):
        return False
    for login in await people_behind(ctx):
        if not await is_trusted(ctx, login):
            return False
    return True


def _is_given_secrets(ctx: Context) -> bool:
    """Whether plans have secrets. State counts as one, except without a sandbox, where any job can read it."""
    has_sandbox = ctx.config.options(RUNNERS, "*").local.sandbox != "none"
    return has_sandbox or bool(ctx.options(OPTIONS).secret_variables)
