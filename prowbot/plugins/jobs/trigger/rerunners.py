"""Whom the config lets rerun a postsubmit or a periodic, besides admins."""

from prowbot.api import Config
from prowbot.config.jobs import Job
from prowbot.config.jobs.reruns import RerunAuth, Rerunners
from prowbot.dashboard.options import DECK
from prowbot.engine.services import Services


async def is_named(services: Services, login: str, repo: str, job: Job | None) -> bool:
    """`job` is None for one that the config folder does not define."""
    home = repo or (job.extra_refs[0].repo if job and job.extra_refs else "")
    grants = [_from_deck(services.config, home, job.cluster if job else None), job.rerunners if job else None]
    return any([await _includes(services, grant, login, home) for grant in grants if grant])


def named_orgs(config: Config, repo: str) -> set[str]:
    """Return the organisations whose members may rerun a repository's postsubmits."""
    grants = [_from_deck(config, repo, None), *(job.rerunners for job in config.jobs.postsubmits(repo))]
    return {org for grant in grants if grant for org in grant.orgs}


def _from_deck(config: Config, repo: str, cluster: str | None) -> Rerunners | None:
    """The narrowest entry of the map counts, unless one of the list matches: then the last of those does."""
    deck = config.options(DECK, "*")
    scopes = [repo.lower(), repo.lower().partition("/")[0], "*"]
    by_scope = {scope.lower(): auth for scope, auth in deck.rerun_auth_configs.items()}
    auth: RerunAuth | None = next((by_scope[scope] for scope in scopes if scope in by_scope), None)
    for entry in deck.default_rerun_auth_configs:
        if (entry.repo.lower() or "*") in scopes and entry.cluster in ("", "*", cluster):
            auth = entry.rerun_auth_configs or auth
    return auth.rerunners() if auth else None


async def _includes(services: Services, grant: Rerunners, login: str, repo: str) -> bool:
    if grant.anyone or login.lower() in map(str.lower, grant.users):
        return True
    if not repo:  # GitHub is asked with a repository's credentials
        return False
    people = services.github.reader(repo).people
    own = f"{repo.lower().partition('/')[0]}/"
    slugs = [team.lower().removeprefix(own) for team in grant.teams if team.lower().startswith(own)]
    slugs += [slug for number in grant.team_ids if (slug := await people.numbered_team_slug(number))]
    in_orgs = [await people.is_member_of(org, login) for org in grant.orgs if org]
    return any(in_orgs) or any([await people.in_team(slug, login) for slug in slugs if slug])
