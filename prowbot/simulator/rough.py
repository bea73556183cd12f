"""Rough mode: lagging reads, unreliable webhooks and brief refusals, all chosen by a seed.

Webhooks, from `troubleshooting-webhooks.md` in github/docs: a delivery can take minutes, is missing from the hook's
log until then, and can overtake another. A failed delivery is logged and not retried.

Requests: GitHub reads from replicas, and stops using one that is a few seconds behind (its blog, "Mitigating
replication lag and reducing read load with freno"). It has secondary rate limits, server errors and the cases in `Lag`.

Simulated because GitHub promises no better: a webhook arrives twice under one GUID, or is never sent or logged; any
read of items or checks lags, each by its own amount; a write that was answered with 502 or 504 has taken effect.
Assumed not to happen: git, names or rights lag, or a replica lacks the caller's own write to that repository.
"""

import copy
import itertools
import random
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any, Literal

from prowbot.model.clock import Clock
from prowbot.simulator.github.hub import Hub
from prowbot.simulator.github.records import CheckRun, Comment, Issue, Json, Label, Pull, Repo, Review, WorkflowRun
from prowbot.simulator.github.rest import Reply, Request
from prowbot.simulator.github.webhooks import Delivery, Webhooks
from prowbot.simulator.traffic import Call, Fault, Selector

Fate = Literal["prompt", "late", "doubled", "swapped", "lost", "unlogged"]

SECONDARY_LIMIT = "You have exceeded a secondary rate limit. Please wait a few minutes before you try again."
RECORD_ID = re.compile(r"/\d{10}\b")

LAGGING_FIELDS = ("issues", "comments", "statuses", "check_runs", "workflow_runs")
COPIED = frozenset({list, dict, Issue, Pull, Comment, Review, Label, CheckRun, WorkflowRun})


@dataclass(frozen=True, kw_only=True)
class Roughness:
    """The chance of each kind of trouble, from 0 to 1, and how long it can last on the simulator's clock."""

    lag: float = 0.3  # a request reaches a server that is behind
    max_lag: timedelta = timedelta(seconds=5)
    shows_own_writes: bool = True  # if False, even the bot's own write does not end the lag
    lagging_routes: tuple[str, ...] = ("",)  # suffixes of the routes that lag; by default, all

    late: float = 0.1  # these four apply to a webhook, and add up to at most 1
    doubled: float = 0.05
    swapped: float = 0.1
    lost: float = 0.05
    unlogged: float = 0.3  # a lost webhook is missing from the hook's log too
    max_delay: timedelta = timedelta(minutes=1)

    refused: float = 0.05  # a request is refused

    def __post_init__(self) -> None:
        if self.late + self.doubled + self.swapped + self.lost > 1:
            raise ValueError("the chances that a webhook is late, doubled, swapped or lost add up to more than 1")


CALM = Roughness(lag=0, late=0, doubled=0, swapped=0, lost=0, refused=0)


@dataclass(kw_only=True)
class Sent:
    """A webhook. It is received when the bot first accepts it, or reads it from the hook's log."""

    delivery: Delivery
    fate: Fate
    emitted: int
    emitted_at: datetime
    received: int | None = None
    received_at: datetime | None = None


@dataclass(frozen=True, kw_only=True)
class Answer:
    """An API response. It shows every change made before `as_of`, which equals `mark` unless the read lagged.

    A pull request's lists of files and commits can be older still, by up to `max_lag`.
    """

    call: Call
    status: int
    body: Any = field(repr=False)
    mark: int
    at: datetime
    as_of: int


class Chance:
    """Random numbers that depend only on the seed, the time and a subject, and not on earlier draws.

    The bot works concurrently, so one shared sequence would be drawn in a different order in each run.
    """

    def __init__(self, seed: int, clock: Clock) -> None:
        self._seed = seed
        self._clock = clock
        self._moment = clock.now()
        self._asked: Counter[str] = Counter()

    def about(self, subject: str) -> random.Random:
        """Numbers that stay the same for this subject until the clock moves."""
        return random.Random(f"{self._seed} {self._clock.now().isoformat()} {subject}")

    def about_next(self, subject: str) -> random.Random:
        """New numbers each time that the subject comes up."""
        if self._moment != self._clock.now():
            self._moment = self._clock.now()
            self._asked.clear()

        self._asked[subject] += 1
        return self.about(f"{subject} {self._asked[subject]}")


class Rough:
    """Controls rough mode, and records the webhooks and responses that the bot got."""

    def __init__(self, hub: Hub, clock: Clock, seed: int, roughness: Roughness) -> None:
        self.roughness = roughness
        self._hub = hub

        self.current = roughness  # CALM between `calm` and `resume`
        self.chance = Chance(seed, clock)
        self.sent: dict[str, Sent] = {}  # by GUID
        self.answers: list[Answer] = []  # every answer of the API, in order
        self._marks = itertools.count(1)
        self.deliveries = RoughDeliveries(self, hub.webhooks, clock)
        self.requests = RoughRequests(self, hub)

    @property
    def webhooks(self) -> list[Sent]:
        """Every webhook, in the order of the events, except those that the test held back itself."""
        return list(self.sent.values())

    def mark(self) -> int:
        """Return a number above every earlier one. Marks order the many things that happen within one second."""
        return next(self._marks)

    def note_receipt(self, guid: str, now: datetime) -> None:
        sent = self.sent.get(guid)
        if sent and sent.received is None:
            sent.received = self.mark()
            sent.received_at = now

    async def calm(self) -> None:
        """Stop injecting faults, deliver the late webhooks, and settle. Lost webhooks are not resent."""
        self.current = CALM
        self.deliveries.make_all_due()
        await self._hub.webhooks.settle()

    def resume(self) -> None:
        self.current = self.roughness


class RoughDeliveries:
    """Makes webhooks late, doubled, swapped or lost."""

    def __init__(self, rough: Rough, webhooks: Webhooks, clock: Clock) -> None:
        self._webhooks = webhooks
        self._clock = clock
        self._rough = rough
        self._late: dict[Delivery, datetime] = {}
        self._to_be_overtaken: list[Delivery] = []

    def dispatch(self, delivery: Delivery, payload: Json) -> list[Delivery]:
        """Decide what becomes of a new webhook, and return those to send now."""
        now = self._clock.now()
        numbers = self._rough.chance.about_next(_webhook_subject(delivery, payload))
        fate = self._draw_fate(numbers)
        sent = Sent(delivery=delivery, fate=fate, emitted=self._rough.mark(), emitted_at=now)
        self._rough.sent[delivery.guid] = sent

        if fate in ("late", "doubled", "swapped"):
            self._late[delivery] = now + seconds_up_to(self._rough.current.max_delay, numbers)
        if fate == "swapped":
            self._to_be_overtaken.append(delivery)
        if fate == "lost":
            self._webhooks.log(delivery, 0)

        if fate in ("prompt", "doubled"):
            return [delivery, *self._take(self._to_be_overtaken[::-1])]
        return []

    def take_due(self) -> list[Delivery]:
        now = self._clock.now()
        return self._take([each for each in self._by_due_time() if self._late[each] <= now])

    def make_all_due(self) -> None:
        self._late = dict.fromkeys(self._by_due_time(), self._clock.now())

    def note_accepted(self, delivery: Delivery) -> None:
        self._rough.note_receipt(delivery.guid, self._clock.now())

    def _draw_fate(self, numbers: random.Random) -> Fate:
        roughness = self._rough.current
        chances: dict[Fate, float] = {
            "late": roughness.late,
            "doubled": roughness.doubled,
            "swapped": roughness.swapped,
            "lost": roughness.lost * (1 - roughness.unlogged),
            "unlogged": roughness.lost * roughness.unlogged,
        }
        chances["prompt"] = max(0, 1 - sum(chances.values()))
        return numbers.choices(list(chances), list(chances.values()))[0]

    def _by_due_time(self) -> list[Delivery]:
        return sorted(self._late, key=self._late.__getitem__)

    def _take(self, deliveries: list[Delivery]) -> list[Delivery]:
        for delivery in deliveries:
            del self._late[delivery]
        self._to_be_overtaken = [each for each in self._to_be_overtaken if each in self._late]
        return deliveries


def _webhook_subject(delivery: Delivery, payload: Json) -> str:
    """Describe a webhook without the ids and addresses that differ from run to run."""
    item = payload.get("issue") or payload.get("pull_request") or {}
    parts = (
        delivery.event,
        delivery.action,
        payload.get("repository", {}).get("full_name"),
        item.get("number"),
        payload.get("label", {}).get("name"),
        payload.get("context"),
    )
    return repr(parts)


class RoughRequests:
    """Makes reads lag, and briefly refuses some requests."""

    def __init__(self, rough: Rough, hub: Hub) -> None:
        self._hub = hub
        self._rough = rough
        self._replica = Replica(rough.roughness.max_lag)

    def before_action(self) -> None:
        if self._rough.current.lag:
            mark = self._rough.mark()
            for repo in self._hub.repos.values():
                self._replica.take_snapshot(repo, mark, self._hub.now())

    def answer(self, request: Request, run: Callable[[Request], Reply]) -> Reply:
        """Answer a request, perhaps from an earlier state, and note the answer in `answers`."""
        call, repo = request.call, request.named_repo
        lag = self._draw_lag(call)
        snapshot = None
        if repo and call.method == "GET" and (snapshot := self._replica.snapshot_at(repo, self._hub.now() - lag)):
            reply = run(replace(request, behind=snapshot.laid_over(repo)))
        else:
            with self._known_lags(call, lag):
                reply = run(request)
        if repo and call.is_write and self._rough.current.shows_own_writes:
            self._replica.catch_up(repo)

        mark, now = self._rough.mark(), self._hub.now()
        as_of = snapshot.mark if snapshot else mark
        self._rough.answers.append(
            Answer(call=call, status=reply.status, body=reply.body, mark=mark, at=now, as_of=as_of)
        )
        if call.route.endswith("/deliveries/{id}") and isinstance(reply.body, dict):
            self._rough.note_receipt(reply.body.get("guid", ""), now)
        return reply

    def draw_fault(self, call: Call) -> Fault | None:
        numbers = self._rough.chance.about_next(f"refusal of {_request_subject(call)}")
        if numbers.random() >= self._rough.current.refused:
            return None

        is_git = call.route.startswith("git ")
        status = numbers.choice((500, 502, 503, 504) if is_git else (500, 502, 503, 504, 403, 429))
        return Fault(
            selector=Selector(call.method, call.route),
            status=status,
            message="Server Error" if status >= 500 else SECONDARY_LIMIT,
            headers={} if status >= 500 else _retry_after(numbers),
            takes_effect=status in (502, 504),
            started_at=self._hub.now(),
        )

    @contextmanager
    def _known_lags(self, call: Call, lag: timedelta) -> Iterator[None]:
        """Turn on the switches of `Lag` for one request, on top of those that the test has set."""
        is_busy = (
            self._rough.chance.about_next(f"load on {_request_subject(call)}").random() < self._rough.current.refused
        )
        drawn = {"opening": lag, "commit": lag, "lists": lag, "slow_diffs": is_busy, "quick_comments": is_busy}

        switches = vars(self._hub.lag)
        raised = {name: value for name, value in drawn.items() if value > switches[name]}
        before = {name: switches[name] for name in raised}
        switches.update(raised)
        try:
            yield
        finally:
            switches.update(before)

    def _draw_lag(self, call: Call) -> timedelta:
        """Choose a request's lag. It stays the same until the clock moves, so an immediate retry does not help."""
        numbers = self._rough.chance.about(f"lag of {_request_subject(call)}")
        if numbers.random() < self._rough.current.lag and call.route.endswith(self._rough.current.lagging_routes):
            return seconds_up_to(self._rough.current.max_lag, numbers)
        return timedelta(0)


def _request_subject(call: Call) -> str:
    """Describe a request without the ids that differ from run to run."""
    return f"{call.method} {RECORD_ID.sub('', call.path)}"


def _retry_after(numbers: random.Random) -> dict[str, str]:
    """Return the headers of a secondary rate limit, which does not always send Retry-After."""
    return numbers.choice([{}, {"Retry-After": str(numbers.randint(1, 60))}])


@dataclass(frozen=True)
class Snapshot:
    mark: int
    taken_at: datetime
    fields: dict[str, Any]

    def laid_over(self, repo: Repo) -> Repo:
        """Return the repository with these items and checks, but its present name, branches and rights."""
        behind = copy.copy(repo)
        vars(behind).update(self.fields)
        return behind


class Replica:
    """Snapshots of each repository's items and checks from before each recent change, for reads that lag."""

    def __init__(self, max_lag: timedelta) -> None:
        self._max_lag = max_lag
        self._snapshots: dict[Repo, list[Snapshot]] = {}

    def take_snapshot(self, repo: Repo, mark: int, now: datetime) -> None:
        copies: dict[int, object] = {}
        fields = {name: _copy(getattr(repo, name), copies) for name in LAGGING_FIELDS}
        self._snapshots[repo] = [*self._since(repo, now - self._max_lag), Snapshot(mark, now, fields)]

    def snapshot_at(self, repo: Repo, moment: datetime) -> Snapshot | None:
        """The state at a recent moment, or None if it is still the present one."""
        return next(iter(self._since(repo, moment)), None)

    def catch_up(self, repo: Repo) -> None:
        self._snapshots.pop(repo, None)

    def _since(self, repo: Repo, moment: datetime) -> list[Snapshot]:
        return [snapshot for snapshot in self._snapshots.get(repo, []) if snapshot.taken_at > moment]


def _copy(value: Any, copies: dict[int, object]) -> Any:
    """A deep copy that shares accounts, repositories and commits, which `deepcopy` would copy too."""
    if isinstance(value, list):
        return [_copy(each, copies) if type(each) in COPIED else each for each in value]
    if isinstance(value, dict):
        return {key: _copy(each, copies) if type(each) in COPIED else each for key, each in value.items()}

    if id(value) not in copies:
        duplicate = copies[id(value)] = object.__new__(type(value))
        vars(duplicate).update(_copy(vars(value), copies))
    return copies[id(value)]


def seconds_up_to(longest: timedelta, numbers: random.Random) -> timedelta:
    return timedelta(seconds=numbers.randint(1, max(1, int(longest.total_seconds()))))
