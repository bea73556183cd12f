"""Tells plugins what the `tide` section of config.yaml says about a pull request's base branch."""

from collections.abc import Mapping
from dataclasses import dataclass

from prowbot.engine.plugin.context import Context


@dataclass(frozen=True, slots=True)
class MergePolicy:
    """How pull requests merge into one branch."""

    method: str  # "merge", "squash" or "rebase", unless a label asks for another
    method_labels: Mapping[str, str]  # by method, the label that asks for it
    milestones: tuple[str, ...]  # a pull request needs one of these; empty if it can merge without a milestone


def merge_policy(ctx: Context) -> MergePolicy:
    """Return the merge policy of the pull request's base branch. This costs no request."""
    tide = next(section for section in ctx.config.sections if section.key == "tide")  # declared by the merge plugins
    policy: MergePolicy = ctx.options(tide).policy_for(ctx.repo, ctx.pull.base_ref)
    return policy
