"""Checks that GitHub's rules, and the bot's rights, fit the way in which each repository merges."""

import asyncio

from prowbot.config import Config
from prowbot.config.starter import PLACEHOLDER
from prowbot.doctor.findings import CheckContext, Finding, Findings
from prowbot.doctor.github import reachable_repos
from prowbot.model.errors import Forbidden, Gone, Refused
from prowbot.plugins.merge.config.options import CONTEXT, MERGE, TIDE

MAX_CHECKED = 50


async def merge_rules(ctx: CheckContext) -> Findings:
    config = ctx.config
    if not config or not (repos := await _repos_with_queries(ctx, config)):
        yield Finding("skip", "no `tide` query covers a repository")
        return
    for findings in await asyncio.gather(*(_check(ctx, config, repo) for repo in repos[:MAX_CHECKED])):
        for finding in findings:
            yield finding
    if len(repos) > MAX_CHECKED:
        yield Finding("skip", f"only the first {MAX_CHECKED} of {len(repos)} repositories were checked")


async def _repos_with_queries(ctx: CheckContext, config: Config) -> list[str]:
    tide = config.options(TIDE, "*")
    repos = {
        repo for scope in tide.indexes_by_scope.keys() - {PLACEHOLDER} for repo in await reachable_repos(ctx, scope)
    }
    return sorted(repo for repo in repos if tide.queries_for(repo))


async def _check(ctx: CheckContext, config: Config, repo: str) -> list[Finding]:
    reader, status_only = ctx.github.reader(repo), config.options(MERGE, repo).status_only
    try:
        branch = await reader.repository.default_branch()
        rules = await reader.merging.rules(branch)
    except Refused as refusal:
        remedy = f"See on GitHub that its default branch requires the status `{CONTEXT}`." if status_only else ""
        return [Finding("warn", f"{repo}: its required checks cannot be read: {refusal}", remedy)]

    where, settings = f"{repo}: {branch}", f"{ctx.github.web_url}/{repo}/settings"
    findings = await _try_reading_checks(ctx, repo, branch)
    if rules.has_merge_queue:
        findings.append(_merge_queue_finding(where, status_only))
    if CONTEXT in rules.tied_to_others(reader.merging.own_app):
        remedy = f"In the branch's rules at {settings}, choose this bot or any source for `{CONTEXT}`."
        findings.append(Finding("FAIL", f"{where} accepts `{CONTEXT}` only from another App", remedy))
    if status_only and CONTEXT not in rules.required:
        remedy = (
            f'At {settings}/rules, add a ruleset for {branch} with "Require status checks to pass", '
            f"and name `{CONTEXT}` there."
        )
        findings.append(
            Finding("warn", f"{where} does not require `{CONTEXT}`, so a hold does not stop a merge", remedy)
        )
    summary = f"requires `{CONTEXT}`" if status_only else "has no rule that is known to keep the bot from merging"
    return findings or [Finding("ok", f"{where} {summary}")]


async def _try_reading_checks(ctx: CheckContext, repo: str, branch: str) -> list[Finding]:
    """Detect a fine-grained token, which GitHub does not allow to read check runs."""
    if ctx.github.is_app:  # the `permissions` check covers an App
        return []
    reader = ctx.github.reader(repo)
    try:
        if tip := await reader.contents.tip(branch):
            await reader.merging.checks(tip)
    except (Forbidden, Gone) as refusal:
        remedy = "Use a GitHub App or a classic token. A fine-grained token cannot read check runs."
        return [
            Finding("FAIL", f"{repo}: its checks cannot be read, so nothing gets ready to merge: {refusal}", remedy)
        ]
    return []


def _merge_queue_finding(where: str, status_only: bool) -> Finding:
    if status_only:
        text = f"{where} has GitHub's own merge queue, on whose commits the bot sets no status"
        return Finding("warn", text, "See docs/guides/merging.md for a workflow that passes the bot's checks there.")
    remedy = "Set `merge.status_only` for it in prowbot.yaml, or let the bot bypass that ruleset."
    return Finding("FAIL", f"{where} takes changes only through GitHub's own merge queue", remedy)
