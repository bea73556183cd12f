"""Keeps the comment and the two statuses true, and answers `help`."""

from dataclasses import replace

from prowbot.api import Context, Effects, Reply, Save, SetComment, SetStatus, State, anyone
from prowbot.plugins.terraform.comment import comment
from prowbot.plugins.terraform.declaration import plugin
from prowbot.plugins.terraform.records import stands_of, survey_of
from prowbot.plugins.terraform.statuses import verdicts

HELP = """these are the Terraform commands. Each also works as `atlantis …`, without a slash.

| Comment | To |
| --- | --- |
| `/terraform plan` | Plan the changed projects, and lock them |
| `/terraform plan -d DIR -w WORKSPACE`, or `-p PROJECT` | Plan one |
| `/terraform plan -- -target=ADDRESS -var NAME=VALUE -destroy -refresh=false` | Plan with any of these flags |
| `/terraform apply`, also with `-d`, `-w` or `-p` | Apply the saved plans, as an approver of their directories |
| `/terraform waive`, also with `-d`, `-w` or `-p` | Merge without applying a project that cannot be, as its approver |
| `/terraform unlock` | Delete this pull request's plans and locks |"""


@plugin.command("/terraform help", aliases=("/atlantis help",), allow=anyone)
async def explain(ctx: Context) -> Effects:
    """List the Terraform commands and their flags."""
    yield Reply(HELP)


async def show(ctx: Context) -> Effects:
    if ctx.is_shadowed:
        return
    survey, stands, is_open = await survey_of(ctx), await stands_of(ctx), ctx.item.state is State.OPEN
    if survey.is_done or not is_open:  # or it would flicker at each push
        yield SetComment("terraform", comment(survey, stands, is_open, ctx.public_url))
    if not is_open:
        return

    url, said = f"{ctx.public_url}/pulls/{ctx.repo}/{ctx.item.ref.number}#terraform", []
    for context, (state, description) in verdicts(survey, stands, ctx.revision).items():
        said.append(f"{ctx.pull.head_sha} {context} {state} {description}")
        if said[-1] not in survey.statuses:
            yield SetStatus(ctx.pull.head_sha, context, state, description, url)
    if said != survey.statuses:
        yield Save(replace(survey, statuses=said))
