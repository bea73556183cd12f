"""Whom a job's `rerun_auth_config`, or one under `deck`, names."""

from dataclasses import dataclass

from prowbot.config.options import Options


@dataclass(frozen=True, slots=True, kw_only=True)
class Rerunners:
    anyone: bool = False
    users: tuple[str, ...] = ()
    orgs: tuple[str, ...] = ()
    teams: tuple[str, ...] = ()  # as "org/slug"
    team_ids: tuple[int, ...] = ()


class TeamSlug(Options):
    org: str = ""
    slug: str = ""


class RerunAuth(Options):
    allow_anyone: bool = False
    """Anyone who is signed in and may see the run."""
    github_users: tuple[str, ...] = ()
    """Logins."""
    github_orgs: tuple[str, ...] = ()
    """The members of these organisations."""
    github_team_slugs: tuple[TeamSlug, ...] = ()
    """The members of these teams, each with `org` and `slug`."""
    github_team_ids: tuple[int, ...] = ()
    """The members of these teams of the repository's organisation."""

    def rerunners(self) -> Rerunners:
        return Rerunners(
            anyone=self.allow_anyone,
            users=self.github_users,
            orgs=self.github_orgs,
            teams=tuple(f"{team.org}/{team.slug}" for team in self.github_team_slugs),
            team_ids=self.github_team_ids,
        )
