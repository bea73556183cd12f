"""Someone who uses the stand-in GitHub. An action that GitHub would refuse them raises ApiError."""

from collections.abc import Mapping, Sequence
from typing import Literal

from prowbot.simulator.git.objects import DEFAULT_BRANCH, Files
from prowbot.simulator.github import branches, comments, issues, labels, merging, pulls, reviews, statuses
from prowbot.simulator.github.hub import Hub
from prowbot.simulator.github.records import Account
from prowbot.simulator.repo import Repo
from prowbot.simulator.turns import Turns
from prowbot.simulator.views import Comment, Review, Thread

Verdict = Literal["approve", "request_changes", "comment"]
REVIEW_STATES = {"approve": "approved", "request_changes": "changes_requested", "comment": "commented"}


class Person:
    """Each action returns once the bot has dealt with it."""

    def __init__(self, account: Account, hub: Hub, turns: Turns) -> None:
        self.account = account
        self._hub = hub
        self._turns = turns

    def __repr__(self) -> str:
        return f"<{self.login}>"

    @property
    def login(self) -> str:
        return self.account.login

    @property
    def email(self) -> str | None:
        """The public address, by which a search finds them. At first there is none."""
        return self.account.email

    @email.setter
    def email(self, address: str | None) -> None:
        self.account.email = address

    def set_busy(self, busy: bool = True) -> None:
        """Say so in the status on their profile."""
        self.account.busy = busy

    async def open_issue(self, repo: Repo, title: str = "Something is wrong", body: str = "") -> Thread:
        async with self._turns.take():
            issue = issues.create(self._hub, repo.record, self.account, title, body)
        return Thread(issue, self._hub)

    async def open_pull(
        self,
        repo: Repo,
        files: Files | Sequence[Files] | None = None,
        title: str = "Make it better",
        body: str = "",
        base: str = DEFAULT_BRANCH,
        draft: bool = False,
        head: str | None = None,
        maintainer_can_modify: bool = True,
    ) -> Thread:
        """Propose the existing branch `head`, or else `files` from this person's fork.

        A list of files makes a commit of each. With none, one commit adds a file at the top level.
        """
        if head and files is not None:
            raise ValueError("give either files or the head branch that has them")
        commits = [files] if isinstance(files, Mapping) else files

        async with self._turns.take():
            head = head or pulls.propose(self._hub, repo.record, self.account, commits, title, base)
            issue = pulls.create(
                self._hub,
                repo.record,
                self.account,
                title=title,
                body=body,
                head=head,
                base=base,
                draft=draft,
                maintainer_can_modify=maintainer_can_modify,
            )
        return Thread(issue, self._hub)

    async def comment(self, thread: Thread, text: str) -> Comment:
        async with self._turns.take():
            comment = comments.create(self._hub, thread.record, self.account, text)
        return Comment(comment)

    async def edit_comment(self, comment: Comment, text: str) -> None:
        async with self._turns.take():
            comments.edit(self._hub, comment.record, self.account, text)

    async def delete_comment(self, comment: Comment) -> None:
        async with self._turns.take():
            comments.delete(self._hub, comment.record, self.account)

    async def comment_on_code(self, pull: Thread, text: str) -> Comment:
        async with self._turns.take():
            comment = reviews.comment_on_code(self._hub, pull.record, self.account, text)
        return Comment(comment)

    async def review(self, pull: Thread, verdict: Verdict, body: str = "", commit: str | None = None) -> Review:
        """Review the head, or the earlier `commit` that this person still had on screen."""
        async with self._turns.take():
            review = reviews.submit(self._hub, pull.record, self.account, REVIEW_STATES[verdict], body, commit)
        return Review(review)

    async def dismiss(self, review: Review) -> None:
        async with self._turns.take():
            reviews.dismiss(self._hub, review.record, self.account)

    async def edit(self, thread: Thread, title: str | None = None, body: str | None = None) -> None:
        async with self._turns.take():
            issues.edit(self._hub, thread.record, self.account, title, body)

    async def label(self, thread: Thread, *names: str) -> None:
        async with self._turns.take():
            labels.add(self._hub, thread.record, self.account, names)

    async def unlabel(self, thread: Thread, name: str) -> None:
        async with self._turns.take():
            labels.remove(self._hub, thread.record, self.account, name)

    async def set_milestone(self, thread: Thread, number: int | None) -> None:
        async with self._turns.take():
            thread.record.repo.require(self.account, "triage")
            issues.set_milestone(self._hub, thread.record, self.account, number)

    async def assign(self, thread: Thread, *logins: str) -> None:
        async with self._turns.take():
            thread.record.repo.require(self.account, "triage")
            issues.assign(self._hub, thread.record, self.account, logins)

    async def unassign(self, thread: Thread, *logins: str) -> None:
        async with self._turns.take():
            thread.record.repo.require(self.account, "triage")
            issues.unassign(self._hub, thread.record, self.account, logins)

    async def request_review(self, pull: Thread, *logins: str) -> None:
        """Ask people by login, and teams as "org/slug"."""
        async with self._turns.take():
            reviews.request_review(self._hub, pull.record, self.account, *_people_and_teams(logins))

    async def withdraw_review_request(self, pull: Thread, *logins: str) -> None:
        async with self._turns.take():
            reviews.withdraw_request(self._hub, pull.record, self.account, *_people_and_teams(logins))

    async def set_status(
        self, pull: Thread, context: str, state: str, description: str = "", commit: str | None = None
    ) -> None:
        """Set a status on the head, or on an earlier `commit`."""
        sha = commit or pull.head_sha
        async with self._turns.take():
            statuses.create(self._hub, pull.record.repo, self.account, sha, context, state, description)

    async def close(self, thread: Thread) -> None:
        async with self._turns.take():
            issues.set_state(self._hub, thread.record, self.account, "closed")

    async def reopen(self, thread: Thread) -> None:
        async with self._turns.take():
            issues.set_state(self._hub, thread.record, self.account, "open")

    async def transfer(self, issue: Thread, to: Repo) -> Thread:
        """Move an issue to another repository of the same owner, and return it as it is there."""
        async with self._turns.take():
            moved = issues.transfer(self._hub, issue.record, self.account, to.record)
        return Thread(moved, self._hub)

    async def delete_issue(self, issue: Thread) -> None:
        async with self._turns.take():
            issues.delete(self._hub, issue.record, self.account)

    async def push(self, pull: Thread, files: Files | None = None) -> None:
        """Add a commit. Without `files`, it adds a line to a file that the pull request already changes."""
        async with self._turns.take():
            pulls.add_commit(self._hub, pull.record, self.account, files)

    async def squash(self, pull: Thread) -> None:
        """Force-push one commit with the same tree."""
        async with self._turns.take():
            pulls.squash(self._hub, pull.record, self.account)

    async def rebase(self, pull: Thread) -> None:
        """Force-push the same changes on the tip of the base branch."""
        async with self._turns.take():
            pulls.rebase(self._hub, pull.record, self.account)

    async def merge_base_into(self, pull: Thread) -> None:
        """Bring the branch up to date with a merge commit."""
        async with self._turns.take():
            pulls.merge_base_into(self._hub, pull.record, self.account)

    async def force_push(self, pull: Thread, sha: str) -> None:
        async with self._turns.take():
            pulls.move_head(self._hub, pull.record, self.account, sha)

    async def retarget(self, pull: Thread, base: str) -> None:
        async with self._turns.take():
            pulls.retarget(self._hub, pull.record, self.account, base)

    async def stack(self, *bottom_up: Thread) -> None:
        async with self._turns.take():
            pulls.create_stack(self._hub, [pull.record for pull in bottom_up], self.account)

    async def unstack(self, pull: Thread) -> None:
        async with self._turns.take():
            pulls.dissolve_stack(pull.record, self.account)

    async def set_draft(self, pull: Thread, draft: bool) -> None:
        async with self._turns.take():
            pulls.set_draft(self._hub, pull.record, self.account, draft)

    async def merge(self, pull: Thread, method: merging.Method = "merge") -> None:
        async with self._turns.take():
            merging.merge(self._hub, pull.record, self.account, method)

    async def commit(self, repo: Repo, files: Files, branch: str = DEFAULT_BRANCH) -> str:
        """Push a commit straight to a branch, and return its sha."""
        async with self._turns.take():
            return branches.commit(self._hub, repo.record, self.account, files, branch)

    async def reset_branch(self, repo: Repo, sha: str, branch: str = DEFAULT_BRANCH) -> None:
        """Force-push a commit to a branch."""
        async with self._turns.take():
            branches.move(self._hub, repo.record, self.account, branch, sha)

    async def tag(self, repo: Repo, name: str, branch: str = DEFAULT_BRANCH) -> str:
        """Push a tag of the branch's tip, and return that commit's sha."""
        async with self._turns.take():
            return branches.tag(self._hub, repo.record, self.account, name, branch)


def _people_and_teams(names: tuple[str, ...]) -> tuple[list[str], list[str]]:
    return [name for name in names if "/" not in name], [name.partition("/")[2] for name in names if "/" in name]
