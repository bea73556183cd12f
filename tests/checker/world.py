"""Sets up the real bot, the simulators and the people of one conversation, and checks the invariants."""

import json
import tempfile
from contextlib import AsyncExitStack, closing, suppress
from functools import cache, partial
from itertools import cycle
from pathlib import Path
from unittest.mock import patch

import aiohttp
import jinja2
import yaml

from prowbot.config.settings import Settings
from prowbot.db.database import open_database
from prowbot.db.migrate import migrate
from prowbot.db.tables import DeadLetterRow, TaskRow
from prowbot.model.clock import ManualClock
from prowbot.model.errors import Unavailable
from prowbot.model.runs import RunResult, RunState
from prowbot.simulator import ApiError, Simulator
from prowbot.simulator.bugzilla import BugzillaSimulator
from prowbot.simulator.git.history import Conflict
from prowbot.testing import Bot
from tests.checker import invariants
from tests.checker.history import History, Run
from tests.checker.oracle import RELEASE, is_broken
from tests.plugins.jobs.runs.jobs import job

ACCESS = {"alice": "admin", "bob": "write", "carol": "write", "frank": "write", "dave": "read", "erin": "read"}
STRANGERS = ["oscar", "pat"]
FILES = {
    "OWNERS": "approvers: [alice]\nreviewers: [carol]\n",
    "api/OWNERS": "approvers: [bob]\n",
    "docs/OWNERS": "approvers: [carol]\n",
    "shared.txt": "first\n",
}
LABELS = ["do-not-merge/hold", "lgtm", "approved", "ok-to-test"]
SECRET = {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "deploy", "key": "token"}}}
OPTIONS = "resync: {every: 10m}\nrunners: {local: {sandbox: none}}"
BUG_RULES = {"bugzilla": {"default": {"*": {"is_open": True}, "main": {"target_release": RELEASE}}}}
PAGES = ["/", "/pulls?state=all", "/queue", "/runs", "/bugs", "/events", "/audit", "/api/v1/pulls?state=all"]
QUIET_MINUTES = [1, 10, 2, 10, 2, 2]  # two resyncs, each with time for what follows from it


class _CompiledTemplates(jinja2.BytecodeCache):
    """Shares the dashboard's compiled templates between starts of the bot."""

    code = {}

    def load_bytecode(self, bucket):
        bucket.code = self.code.get((bucket.key, bucket.checksum))

    def dump_bytecode(self, bucket):
        self.code[bucket.key, bucket.checksum] = bucket.code


_CACHING_ENVIRONMENT = partial(jinja2.Environment, bytecode_cache=_CompiledTemplates())


@cache
def _empty_database():
    with tempfile.TemporaryDirectory() as folder:
        with closing(open_database(Settings.of(database_url=f"sqlite:///{folder}/db").database)) as database:
            migrate(database)
        return Path(folder, "db").read_bytes()


class World:
    """One conversation's bot, simulators and people, as an async context manager."""

    async def __aenter__(self):
        self.violations = []
        self.lines = []  # the conversation so far
        self.steps = []
        self.named = {"repo": {}, "pull": {}, "comment": {}, "review": {}}
        self.late = []
        self.expelled = set()
        self.jobs_are_slow = False
        self.rough = None
        self._runs = {}
        self._pages = cycle(PAGES)

        async with AsyncExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="checker-")))
            clock = ManualClock()
            self.github = await stack.enter_async_context(Simulator(folder / "github", clock))
            self.bugzilla = await stack.enter_async_context(BugzillaSimulator("redhat", clock))
            self._client = await stack.enter_async_context(aiohttp.ClientSession())
            self.history = History(self.github, self.bugzilla)
            self.history.watchers.append(self._watch)
            self.people = {name: self.github.person(name) for name in (*ACCESS, *STRANGERS)}
            self.create_repo("vault", "acme/vault", private=True)
            self.create_repo("widget", "acme/widget")

            stack.enter_context(patch("prowbot.runners.local.LocalRunner.run", self._run_job))
            stack.enter_context(patch("jinja2.Environment", _CACHING_ENVIRONMENT))
            (folder / "prowbot.db").write_bytes(_empty_database())
            self.bot = Bot(self.github, folder, f"sqlite:///{folder}/prowbot.db")
            self.bot.settings |= self.bugzilla.settings
            self._write_config()
            await self.bot.start()
            stack.push_async_callback(self.bot.stop)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *exception):
        await self._stack.aclose()

    @property
    def step(self):
        """The number of the current step, which appears in the names of what the step creates."""
        return self.steps[-1].number

    def create_repo(self, name, full_name, private=False):
        repo = self.github.create_repo(full_name, FILES, LABELS, private)
        repo.create_branch("release", {"api/OWNERS": "approvers: [frank]\n"})
        for person, level in ACCESS.items():
            if person not in self.expelled:
                repo.add_member(self.people[person], level)
        self.named["repo"][name] = repo
        self.history.repos[repo.record.id] = repo.record

    def repo_of(self, pull):
        return next(repo for repo in self.named["repo"].values() if repo.record is pull.record.repo)

    def _write_config(self):
        policy = self.history.policy
        labels = ["lgtm", "approved", *(["bugzilla/valid-bug"] if policy.needs_bug else [])]
        tide = {
            "queries": [{"orgs": ["acme"], "labels": labels}],
            "context_options": {"required-contexts": ["lint"] if policy.needs_lint else []},
        }
        repos = [repo for repo in self.history.repos.values() if self.history.exists(repo)]
        ids = {repo.full_name: {"repository_id": repo.id} for repo in repos}  # or a namesake's secrets would wait
        self.bot.configure(
            "trigger hold lgtm approve label bugzilla",
            plugins_yaml=yaml.safe_dump(BUG_RULES),
            config_yaml=yaml.safe_dump({"tide": tide}),
            prowbot_yaml=f"{OPTIONS}\nsecrets: {json.dumps(ids)}",
        )
        jobs = [job(name, env=[SECRET] if name == "e2e" else [], always_run=True) for name in policy.jobs]
        (self.bot.config_dir / "jobs").mkdir(exist_ok=True)
        presubmits = {repo.full_name: jobs for repo in repos}
        (self.bot.config_dir / "jobs/all.yaml").write_text(json.dumps({"presubmits": presubmits}))

    async def reload_config(self):
        self._write_config()
        reload = await self.bot.app.runtime.reload()
        assert not reload.errors
        await self.github.settle()

    async def act(self, action, webhooks):
        """Await a person's action, whose webhooks are "prompt", "late" or "lost". GitHub may refuse the action."""
        self.history.note_deliveries()
        with suppress(ApiError, Conflict):
            if webhooks == "prompt":
                await action
                return
            with self.github.holding_webhooks() as held:
                await action
            if webhooks == "late":
                self.late += held

    async def deliver_late(self):
        late, self.late = self.late, []
        await self.github.deliver(*late)

    async def check_a_page(self):
        """Check the next of the dashboard's lists for private text."""
        if any(issue.repo.private for issue in self.history.pulls):
            await self._check_page(next(self._pages))

    async def check_when_quiet(self):
        """End rough mode, let the bot settle, and check the pages and the invariants of `WHEN_QUIET`."""
        self.lines.append("Everything is left to settle.")
        self.jobs_are_slow = False
        if self.rough:
            await self.rough.calm()
        await self.deliver_late()
        for minutes in QUIET_MINUTES:
            self.history.note_deliveries()
            await self.bot.wait(minutes=minutes)

        for path in PAGES:
            await self._check_page(path)
        for issue in self.history.pulls:
            path = f"/pulls/{issue.repo.full_name}/{issue.number}"
            await self._check_page(path)
            async with self._client.get(f"{self.bot.app.url}/api/v1{path}") as response:
                shown = await response.json() if response.status == 200 else None
            if self.history.exists(issue.repo):
                self._check(invariants.WHEN_QUIET, issue, shown, about=issue)

        self.violations += [f"the simulator: {problem}" for problem in self.github.problems + self.bugzilla.problems]
        self.violations += [f"a refused webhook: {refusal}" for refusal in self.github.refused_deliveries]
        self.violations += [f"a dead letter: {letter.error}" for letter in await self.bot.rows(DeadLetterRow)]
        self.violations += [f"a failing task: {task.error}" for task in await self.bot.rows(TaskRow) if task.error]

    async def _check_page(self, path):
        async with self._client.get(self.bot.app.url + path) as response:
            self._check(invariants.ON_PAGE, path, await response.text())
            if response.status >= 500:
                self.violations.append(f"a broken page: {path} answers {response.status}")

    def _check(self, moment, *subject, about=None):
        for invariant in moment:
            for violation in invariant(self.history, *subject):
                where = f"{self._name_of(about)}: " if about else ""
                self.violations.append(f"{invariant.__name__}: {where}{violation}")

    def _name_of(self, issue):
        names = [name for name, pull in self.named["pull"].items() if pull.record is issue]
        return names[0] if names else f"pull {self.step}"

    def _watch(self, issue, event):
        if not self.history.hub.is_the_bot(event.actor):
            return
        self.lines.append(f"{event.at:%H:%M:%S}     on {self._name_of(issue)}, the bot {_describe(event)}")
        if event.kind == "closed" and issue.is_merged:
            self._check(invariants.AT_MERGE, issue, about=issue)

    async def _run_job(self, spec, output, abort, before_start=None):
        """Replace a job's process. A slow job raises `Unavailable`, so that the bot goes idle and retries later."""
        if spec.id not in self._runs:
            self._runs[spec.id] = self._start_run(spec)
        if self.jobs_are_slow:
            raise Unavailable("the job is still running")
        run = self._runs[spec.id]
        run.passed = not any(is_broken(run.repo, sha) for sha in (run.base_sha, *(head for _, head in run.pulls)))
        return RunResult(RunState.SUCCESS if run.passed else RunState.FAILURE)

    def _start_run(self, spec):
        checkout = spec.checkouts[0]
        pulls = [(self._pull_with(pull.sha, pull.number), pull.sha) for pull in checkout.pulls]
        run = Run(
            job=spec.job,
            repo=pulls[0][0].repo,
            base=checkout.base_ref,
            base_sha=checkout.base_sha,
            pulls=pulls,
            has_secret=SECRET in spec.pod_spec["containers"][0]["env"],
        )
        self.history.runs.append(run)
        tested = ", ".join(f"{self._name_of(issue)} at {head[:7]}" for issue, head in pulls)
        self.lines.append(f"{self.history.hub.now():%H:%M:%S}     the bot runs {run.job} for {tested}")
        self._check(invariants.AT_RUN, run)
        return run

    def _pull_with(self, head, number):
        """Find a pull request by its commit, because its repository's name may have passed to another."""
        for issue, events in self.history.events.items():
            if issue.number == number and any(event.head == head for event in events):
                return issue
        self.violations.append(f"a stray run: no pull request #{number} has had the head {head}")
        raise LookupError(head)


def _describe(event):
    payload = event.payload
    match event.kind:
        case "labeled" | "unlabeled":
            return f"{'adds' if event.kind == 'labeled' else 'removes'} {event.label}"
        case "comment" | "edit":
            return f"{'says' if event.kind == 'comment' else 'now says'} {event.source.body.splitlines()[0][:160]!r}"
        case "status":
            return f"sets {payload['context']} to {payload['state']}: {payload['description']}"
        case "closed":
            return f"MERGES {event.head[:7]}"
    return f"causes `{event.kind}`"
