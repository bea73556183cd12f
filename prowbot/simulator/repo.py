"""A repository as a test sets it up. Plain methods send no webhook; awaited ones do, and wait for the bot."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from prowbot.simulator.git.bare import DEFAULT_BRANCH
from prowbot.simulator.github import labels, records, shapes
from prowbot.simulator.github.hub import Hub
from prowbot.simulator.turns import Turns

if TYPE_CHECKING:
    from prowbot.simulator.person import Person


class Repo:
    def __init__(self, record: records.Repo, hub: Hub, turns: Turns) -> None:
        self.record = record
        self._hub = hub
        self._turns = turns

    def __repr__(self) -> str:
        return f"<{self.full_name}>"

    @property
    def full_name(self) -> str:
        return self.record.full_name

    @property
    def path(self) -> Path:
        """The bare git repository."""
        return self.record.git.path

    def tip(self, branch: str = DEFAULT_BRANCH) -> str:
        return self.record.git.branches[branch]

    def create_branch(self, name: str) -> None:
        self.record.git.set_branch(name, self.tip())

    def add_member(self, person: "Person", level: records.Level = "write") -> None:
        """Make the person a member of the organisation, with this access to the repository."""
        self.record.org.members.add(person.account)
        self.add_collaborator(person, level)

    def add_collaborator(self, person: "Person", level: records.Level = "write") -> None:
        """Give access to the repository, without membership of the organisation."""
        if level not in records.LEVELS:
            raise ValueError(f"{level!r} is not one of {records.LEVELS}")
        self.record.collaborators[person.account] = level

    def add_team(self, slug: str, people: Iterable["Person"], name: str | None = None) -> None:
        """Add a team to the organisation, which its people join too. By default "api-leads" is named "Api Leads"."""
        org = self.record.org
        members = {person.account for person in people}
        org.members |= members
        org.teams[slug.lower()] = records.Team(
            **self._hub.stamp(), org=org, slug=slug, name=name or slug.replace("-", " ").title(), members=members
        )

    async def remove_collaborator(self, person: "Person") -> None:
        """Take away the person's access, and their place in the organisation and its teams."""
        async with self._turns.take():
            self.record.collaborators.pop(person.account, None)
            self.record.org.members.discard(person.account)
            for team in self.record.org.teams.values():
                team.members.discard(person.account)

            payload = {"action": "removed", "member": shapes.user(person.account)}
            self._hub.emit("member", self.record, self.record.org, payload)

    async def create_label(self, name: str) -> None:
        async with self._turns.take():
            labels.define(self._hub, self.record, self.record.org, name)

    async def delete_label(self, name: str) -> None:
        async with self._turns.take():
            labels.delete(self._hub, self.record, self.record.org, name)
