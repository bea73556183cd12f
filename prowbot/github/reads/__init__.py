"""What can be asked about one repository, by topic."""

from prowbot.github.reads.backlog import Backlog
from prowbot.github.reads.branch_roles import BranchRoles
from prowbot.github.reads.checks import Checks
from prowbot.github.reads.commits import Commits
from prowbot.github.reads.contents import Contents
from prowbot.github.reads.diffs import Diffs
from prowbot.github.reads.items import Items
from prowbot.github.reads.merging import Merging
from prowbot.github.reads.milestones import Milestones
from prowbot.github.reads.people import People
from prowbot.github.reads.recent import Recent
from prowbot.github.reads.search import Search
from prowbot.github.reads.visibility import Visibility
from prowbot.github.session import RepoSession


class Reader:
    def __init__(self, session: RepoSession) -> None:
        self.items = Items(session)
        self.people = People(session)
        self.contents = Contents(session)
        self.commits = Commits(session)
        self.diffs = Diffs(session)
        self.checks = Checks(session)
        self.branch_roles = BranchRoles(session)
        self.merging = Merging(session)
        self.milestones = Milestones(session)
        self.search = Search(session)
        self.backlog = Backlog(session)
        self.recent = Recent(session)
        self.visibility = Visibility(session)
