"""The base branches that may be planned and applied. Whoever makes a branch writes its OWNERS and atlantis.yaml."""

from prowbot.api import Context, fact
from prowbot.model.markdown import code, code_listing
from prowbot.plugins.terraform.options import OPTIONS


def obstacle_to_planning(ctx: Context) -> str:
    allowed = ctx.options(OPTIONS).plan_branches
    if allowed is None or ctx.pull.base_ref in allowed:
        return ""
    return f"Its base is {code(ctx.pull.base_ref)}, and {_only(allowed, 'planned')}. {_remedy('plan_branches')}."


async def objection_to_base(ctx: Context) -> str:
    allowed = ctx.options(OPTIONS).apply_branches
    if allowed is None:
        allowed = (await _default_branch(ctx),)
    if ctx.pull.base_ref in allowed:
        return ""
    return (
        f"its base is {code(ctx.pull.base_ref)}, and {_only(allowed, 'applied')}. "
        f"The base's OWNERS say who may apply, and whoever makes a branch can write those. {_remedy('apply_branches')}"
    )


@fact
async def _default_branch(ctx: Context) -> str:
    return await ctx.github.branch_roles.default()


def _only(allowed: tuple[str, ...], done: str) -> str:
    return f"only pull requests into {code_listing(allowed, 'or')} are {done}" if allowed else f"nothing is {done} here"


def _remedy(option: str) -> str:
    return f"An admin can list the allowed branches as `{option}`, under `terraform` in `prowbot.yaml`"
