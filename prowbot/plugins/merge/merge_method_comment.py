"""Tells the author of a pull request with several commits how they will be merged, and which labels change that."""

from prowbot.api import OPEN_PULL_REQUESTS, Context, Effects, Plugin, SetComment, markdown, merge_policy

OUTCOMES = {"merge": "kept, under a merge commit", "squash": "squashed into one", "rebase": "rebased one by one"}
PROWS_COMMENT = "This PR has multiple commits"

plugin = Plugin("merge-method-comment", __doc__)


@plugin.rule(on=OPEN_PULL_REQUESTS)
async def explain_method(ctx: Context) -> Effects:
    if ctx.pull.commits is not None:  # some webhooks leave the number out
        yield SetComment("merge-method", _describe(ctx) if ctx.pull.commits > 1 else None, takes_over=PROWS_COMMENT)


def _describe(ctx: Context) -> str:
    policy = merge_policy(ctx)
    chosen = [method for method, label in policy.method_labels.items() if ctx.item.has_label(label)]
    if len(chosen) > 1:
        return "This pull request's labels ask for different ways to merge its commits. Remove all but one."
    if chosen:
        label = markdown.code(policy.method_labels[chosen[0]])
        return f"This pull request's commits will be {OUTCOMES[chosen[0]]}, as the label {label} asks."

    choices = [
        f"To have them {OUTCOMES[method]}, add the label {markdown.code(label)}."
        for method, label in policy.method_labels.items()
        if method != policy.method
    ]
    return " ".join([f"This pull request's commits will be {OUTCOMES[policy.method]}.", *choices])
