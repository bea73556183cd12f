"""The bugs of the stand-in Bugzilla, the rights of the bot's account, and the dependency graph."""

import secrets
from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter

from prowbot.model.clock import Clock
from prowbot.simulator.bugzilla.records import Bug, BugzillaError, Comment, Flavour

BOT = "bot@example.com"
_FIRST_ID = 2_000_101


class Store:
    def __init__(self, flavour: Flavour, clock: Clock) -> None:
        self.is_red_hat = flavour == "redhat"
        self.api_key = secrets.token_hex(20)
        self.bugs: dict[int, Bug] = {}
        self.forbidden_groups: set[str] = set()
        self.is_insider = True
        self.ignored_when_filing: set[str] = set()
        self._clock = clock

    def new_bug(self) -> Bug:
        bug = Bug(id=_FIRST_ID + len(self.bugs))
        self.bugs[bug.id] = bug
        return bug

    def is_visible(self, bug: Bug, signed_in: bool) -> bool:
        return self.forbidden_groups.isdisjoint(bug.groups) if signed_in else not bug.groups

    def find(self, key: object, signed_in: bool) -> Bug:
        bug = self.bugs.get(int(str(key))) if str(key).isdecimal() else None
        if bug is None:
            raise BugzillaError(101, f"Bug #{key} does not exist.")
        if not self.is_visible(bug, signed_in):
            advice = "" if signed_in else " To see this bug, you must first log in."
            raise BugzillaError(102, f"You are not authorized to access bug #{key}.{advice}")
        return bug

    def comment(self, bug: Bug, text: str, is_private: bool, creator: str = BOT) -> None:
        bug.comments.append(Comment(text.rstrip(), is_private, creator, self._clock.now()))

    def relate(self, bug: Bug, depends_on: Iterable[int], blocks: Iterable[int]) -> None:
        """Replace both lists, on both ends of each dependency."""
        blocked = set(blocks)
        graph = {other.id: set(other.depends_on) - {bug.id} for other in self.bugs.values()}
        graph[bug.id] = set(depends_on)
        if unknown := (graph[bug.id] | blocked) - set(self.bugs):
            raise BugzillaError(101, f"Bug #{min(unknown)} does not exist.")
        for other in blocked:
            graph[other].add(bug.id)

        try:
            TopologicalSorter(graph).prepare()
        except CycleError:
            raise BugzillaError(116, "This change would create a circular dependency.") from None

        for each in self.bugs.values():
            each.depends_on, each.blocks = sorted(graph[each.id]), []
        for dependent, dependencies in graph.items():
            for dependency in dependencies:
                self.bugs[dependency].blocks.append(dependent)
