"""Checks that the bot can see the members of the other organisations that the config trusts."""

from prowbot.config import Config, for_repo
from prowbot.config.starter import PLACEHOLDER
from prowbot.doctor.findings import Finding, Findings, Patient
from prowbot.doctor.github import reached
from prowbot.plugins import dco
from prowbot.plugins.trigger.options import OPTIONS as TRIGGERS
from prowbot.plugins.trigger.rerunners import named_orgs


async def trusted_orgs(patient: Patient) -> Findings:
    config, orgs = patient.config, set[str]()
    if config:
        repos = {repo for scope in config.scopes - {PLACEHOLDER} for repo in await reached(patient, scope)}
        orgs = {org for repo in repos for org in _trusted_in(config, repo)}
    if not orgs:
        yield Finding("skip", "the config trusts no other organisation")

    remedy = "Install the App there." if patient.github.is_app else "Make the token's account a member."
    for org in sorted(orgs):
        if await _sees_all_members(patient, org):
            yield Finding("ok", f"{org}: the bot sees all its members")
        else:
            yield Finding("warn", f"{org}: the bot is an outsider there, so only its public members count", remedy)


def _trusted_in(config: Config, repo: str) -> set[str]:
    for_sign_off = [each.trusted_org for each in for_repo(config.options(dco.OPTIONS, repo), repo)]
    named = [config.options(TRIGGERS, repo).trusted_org, *for_sign_off[-1:], *named_orgs(config, repo)]
    return {org.lower() for org in named if org} - {repo.lower().partition("/")[0]}


async def _sees_all_members(patient: Patient, org: str) -> bool:
    github = patient.github
    if not github.is_app:
        return await github.reader(org).people.is_member_of(org, await github.login())
    there = [each for each in await github.admin.installations() if each.account.login.lower() == org]
    return any("members" in each.permissions for each in there)
