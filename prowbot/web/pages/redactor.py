"""Keeps the config's words about a repository from an admin who may not read it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import select

from prowbot.dashboard import PageRequest
from prowbot.db.tables import RepoRow
from prowbot.formats.problems import Problem

_NAMES = re.compile(r"(?<![\w-])(?=([\w-]+/[\w.-]+))")  # overlapping, as in jobs/ORG/REPO/unit.yaml
_VEILED = Problem("…", None, "This is about a repository that you may not see.")


@dataclass(frozen=True, slots=True)
class Redactor:
    hidden: frozenset[str]  # in lower case

    @classmethod
    async def of(cls, request: PageRequest) -> "Redactor":
        """A repository that only the config has heard of counts as private."""
        if request.viewer.is_operator:
            return cls(frozenset())
        known = await request.query(lambda connection: connection.scalars(select(RepoRow.name)).all())
        names = {name.lower() for name in (*known, *request.config.scopes) if "/" in name}
        return cls(frozenset(names - {name.lower() for name in request.viewer.repos}))

    def covers(self, text: object) -> bool:
        names = _NAMES.findall(str(text).lower())
        return any(each in self.hidden for name in names for each in (name, name.rpartition(".")[0]))

    def problems(self, problems: Sequence[Problem]) -> list[Problem]:
        return [_VEILED if self.covers(problem) else problem for problem in problems]

    def options(self, value: object) -> object:
        """Goes by the words alone, so it also holds for an option that nobody has marked as naming repositories."""
        if isinstance(value, dict):
            return {key: self.options(each) for key, each in value.items() if not self.covers(key)}
        if isinstance(value, list):
            return [self.options(each) for each in value]
        return "…" if self.covers(value) else value
