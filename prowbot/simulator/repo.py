"""A repository as a test sets it up, and its workflow runs."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from prowbot.simulator.git import history
from prowbot.simulator.git.objects import DEFAULT_BRANCH, Commit, Files
from prowbot.simulator.github import branches, checks, issues, labels, records, repositories, shapes
from prowbot.simulator.github.hub import Hub
from prowbot.simulator.github.records import CheckRun, Status
from prowbot.simulator.turns import Turns
from prowbot.simulator.views import Thread

if TYPE_CHECKING:
    from prowbot.simulator.person import Person


class WorkflowRun:
    def __init__(self, record: records.WorkflowRun, repo: records.Repo, hub: Hub, turns: Turns) -> None:
        self.record = record
        self._repo = repo
        self._hub = hub
        self._turns = turns

    def __repr__(self) -> str:
        return f"<{self.record.name}, attempt {self.attempts}: {self.conclusion or self.status}>"

    @property
    def id(self) -> int:
        return self.record.id

    @property
    def attempts(self) -> int:
        """1 at first, and one more for each rerun."""
        return self.record.attempts

    @property
    def approved(self) -> bool:
        return self.record.approved

    @property
    def status(self) -> str:
        """It is "queued" from a rerun or an approval until `finish`, and otherwise "completed"."""
        return self.record.status

    @property
    def conclusion(self) -> str | None:
        return self.record.conclusion

    async def rerun(self) -> None:
        async with self._turns.take():
            checks.rerun_failed_jobs(self._hub, self._repo, self._hub.sign_up("github-actions[bot]"), self.record)

    async def finish(self, conclusion: str, **jobs: str) -> None:
        """End the run, after a check run for each of these jobs, which are given with their conclusions."""
        async with self._turns.take():
            app, sha = self._hub.sign_up("github-actions[bot]"), self.record.head_sha
            for name, outcome in jobs.items():
                checks.create_check_run(self._hub, self._repo, app, sha, name, outcome, workflow=self.record)
            checks.finish(self._hub, self._repo, self.record, conclusion)


class Repo:
    def __init__(self, record: records.Repo, hub: Hub, turns: Turns) -> None:
        self.record = record
        self._hub = hub
        self._turns = turns

    def __repr__(self) -> str:
        return f"<{self.full_name}>"

    @property
    def id(self) -> int:
        """The id, which lasts through renames and transfers and is never used again."""
        return self.record.id

    @property
    def full_name(self) -> str:
        return self.record.full_name

    @property
    def path(self) -> Path:
        """The bare git repository."""
        self.record.git.objects.show_to_git()
        return self.record.git.path

    @property
    def clone_url(self) -> str:
        return self.record.clone_url

    @property
    def allow_forking(self) -> bool:
        return self.record.allow_forking

    @allow_forking.setter
    def allow_forking(self, allowed: bool) -> None:
        self.record.allow_forking = allowed

    @property
    def threads(self) -> list[Thread]:
        """Its issues and pull requests, oldest first."""
        return [Thread(issue, self._hub) for issue in self.record.issues.values()]

    @property
    def branches(self) -> dict[str, str]:
        """The tip of each branch, as it is now."""
        return dict(self.record.git.branches)

    def tip(self, branch: str = DEFAULT_BRANCH) -> str:
        return self.record.git.branches[branch]

    def files(self, ref: str = DEFAULT_BRANCH) -> dict[str, bytes]:
        """Every file at a branch or sha, by path."""
        objects = self.record.git.objects
        tree = objects.commits[self.branches.get(ref, ref)].tree
        return {path: objects.content(entry) for path, entry in objects.walk(tree) if not entry.is_directory}

    def log(self, ref: str = DEFAULT_BRANCH) -> list[Commit]:
        """The history of a branch or sha, newest first."""
        objects = self.record.git.objects
        return [objects.commits[sha] for sha in reversed(history.ancestry(objects, self.branches.get(ref, ref)))]

    def statuses(self, sha: str) -> dict[str, Status]:
        """The latest of each context."""
        return {status.context: status for status in self.record.latest_statuses(sha)}

    def status_history(self, sha: str) -> list[Status]:
        """Every status that was set on the commit, oldest first."""
        return list(self.record.statuses.get(sha, []))

    def require_contexts(self, branch: str, *names: str) -> None:
        """Have the branch's protection list these checks, and no others. The bot cannot merge without them."""
        self.record.required_contexts[branch] = names

    def require_by_ruleset(self, branch: str, *names: str) -> None:
        self.record.ruleset_checks[branch] = names

    def require_app(self, branch: str, name: str, app: str) -> None:
        """Have the rule that requires this check accept it only from the App with this slug."""
        self.record.required_apps[branch, name] = self._hub.sign_up(f"{app}[bot]").id

    def require_review(self, branch: str) -> None:
        """Have the branch require one approving review. Without that, `reviewDecision` is null."""
        self.record.reviewed_branches.add(branch)

    def require_merge_queue(self, branch: str, bot_may_bypass: bool = False) -> None:
        """Give the branch a ruleset with GitHub's own merge queue."""
        self.record.merge_queues[branch] = records.MergeQueueRule(self._hub.new_id(), bot_may_bypass)

    def create_milestone(self, title: str, state: str = "open") -> int:
        """Returns its number."""
        return issues.create_milestone(self._hub, self.record, title, state)

    def create_branch(self, name: str, files: Files | None = None) -> None:
        """Branch off the default branch, with one more commit if there are `files`."""
        sha = self.tip()
        if files:
            sha = branches.write_commit(self._hub, self.record, self.record.owner, sha, files, f"Start {name}")
        self.record.git.set_branch(name, sha)

    def fork(self, person: "Person", name: str | None = None) -> "Repo":
        """The person's fork, made now under this name if there is none."""
        return Repo(self._hub.fork(self.record, person.account, name), self._hub, self._turns)

    def refuse_pushes(self, reason: str | None) -> None:
        """Have a hook decline every `git push` with this reason. None takes the hook away."""
        self.record.git.refuse_pushes(reason)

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

    async def announce_creation(self) -> None:
        """Send the `created` webhook, which `create_repo` leaves out."""
        async with self._turns.take():
            self._hub.emit("repository", self.record, self.record.owner, {"action": "created"})

    async def rename(self, name: str) -> None:
        """Change the name, without the owner. The old one redirects until another repository takes it."""
        async with self._turns.take():
            repositories.rename(self._hub, self.record, self.record.owner, name)

    async def transfer(self, org_login: str, name: str | None = None) -> None:
        """Move it to another organisation, of which the bot is a member too. Its people do not become members."""
        org = self._hub.found_org(org_login)
        org.members.add(self._hub.bot)
        async with self._turns.take():
            repositories.transfer(self._hub, self.record, self.record.owner, org, name or self.record.name)

    async def delete(self) -> None:
        """Delete it and free its name. A test can still look at what it held."""
        async with self._turns.take():
            repositories.delete(self._hub, self.record, self.record.owner)

    async def set_private(self, private: bool) -> None:
        async with self._turns.take():
            self.record.private = private
            action = "privatized" if private else "publicized"
            self._hub.emit("repository", self.record, self.record.org, {"action": action})

    async def remove_collaborator(self, person: "Person") -> None:
        """Take away the person's access, and their place in the organisation and its teams."""
        async with self._turns.take():
            self.record.collaborators.pop(person.account, None)
            self.record.org.remove_member(person.account)

            payload = {"action": "removed", "member": shapes.user(person.account)}
            self._hub.emit("member", self.record, self.record.org, payload)

    async def remove_member(self, person: "Person") -> None:
        """Take the person out of the organisation and all its repositories. Only `organization` is sent."""
        org = self.record.org
        async with self._turns.take():
            org.remove_member(person.account)
            for repo in self._hub.repos.values():
                if repo.owner is org:
                    repo.collaborators.pop(person.account, None)

            membership = shapes.membership(org, person.account, "inactive")
            self._hub.emit_for_org("organization", org, org, {"action": "member_removed", "membership": membership})

    async def run_workflow(
        self, pull: Thread, name: str = "CI", conclusion: str | None = "failure", event: str = "pull_request"
    ) -> WorkflowRun:
        """Run an Actions workflow on the head. It has no jobs until the test ends it with some.

        With "action_required" it awaits approval, and with no conclusion it is still going.
        """
        async with self._turns.take():
            run = checks.start_workflow(self._hub, pull.record, name, event)
            if conclusion:
                checks.finish(self._hub, self.record, run, conclusion)
            else:
                checks.announce(self._hub, self.record, run, "requested")
        return WorkflowRun(run, self.record, self._hub, self._turns)

    async def add_check_run(
        self, pull: Thread, name: str, conclusion: str | None, app: str = "github-actions"
    ) -> CheckRun:
        """Have another App report on the head. With no conclusion, the check is still going. A rerun is a new one."""
        async with self._turns.take():
            account = self._hub.sign_up(f"{app}[bot]")
            return checks.create_check_run(self._hub, self.record, account, pull.head_sha, name, conclusion)

    async def finish_check_run(self, run: CheckRun, conclusion: str) -> None:
        async with self._turns.take():
            checks.finish_check_run(self._hub, self.record, self._hub.sign_up("github-actions[bot]"), run, conclusion)

    async def delete_branch(self, name: str) -> None:
        """This closes the pull requests from it and onto it."""
        async with self._turns.take():
            branches.delete(self._hub, self.record, self.record.owner, name)

    @property
    def label_looks(self) -> dict[str, tuple[str, str | None]]:
        """The colour and description of each label that it defines."""
        return {label.name: (label.color, label.description) for label in self.record.labels.values()}

    async def create_label(self, name: str) -> None:
        async with self._turns.take():
            labels.define(self._hub, self.record, self.record.org, name)

    async def delete_label(self, name: str) -> None:
        async with self._turns.take():
            labels.delete(self._hub, self.record, self.record.org, name)
