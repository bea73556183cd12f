"""Whom a job's `rerun_auth_config` names."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Rerunners:
    anyone: bool = False
    users: tuple[str, ...] = ()
    orgs: tuple[str, ...] = ()
    teams: tuple[str, ...] = ()  # as "org/slug"
    team_ids: tuple[int, ...] = ()
