"""What an admin should know of the bot's own state."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from sqlalchemy import Connection, Select, select

from prowbot.dashboard import Alert, PageRequest
from prowbot.db.tables import DeadLetterRow, TaskRow, TimerRow
from prowbot.engine.events.queued import FORWARDS
from prowbot.engine.tasks.dead_letters import item_of
from prowbot.model.markdown import code, count
from prowbot.plugins.jobs.runs.ownership import all_waits, outdated_names
from prowbot.web.credentials import CREDENTIALS
from prowbot.web.pages.dead_letters import may_see

MAX_COUNTED = 500
MAX_LINES = 3
LOW_BUDGET = 0.2


async def own_alerts(request: PageRequest) -> Sequence[Alert]:
    if not request.viewer.is_admin:
        return []
    stuck = await request.query(lambda connection: list(_stuck_work(request, connection)))
    return [*_set_up(request), *await _names(request), *stuck, *_budgets(request)]


def _set_up(request: PageRequest) -> Iterator[Alert]:
    settings = request.http.app[CREDENTIALS].settings
    if not (settings.github_token or settings.github_app_id):
        yield Alert("The bot has no GitHub credentials yet. Set it up.", "/setup", "bad")
    if errors := request.runtime.last_reload.errors:
        yield Alert(f"The config has {count(len(errors), 'error')}, so the last good one holds.", "/config", "bad")
    if warnings := request.config.warnings:
        yield Alert(f"The config has {count(len(warnings), 'warning')}.", "/config#warnings", "info")


async def _names(request: PageRequest) -> list[Alert]:
    """Say what the config should change after a rename or a transfer."""
    waits = await request.query(partial(all_waits, config=request.config))
    alerts = [
        Alert(f"{wait.text}. {wait.remedy}", f"/config?repo={wait.repo}", "bad")
        for wait in waits
        if request.may_see(wait.repo)
    ]
    for (old, new), places in outdated_names(request.config).items():
        if "/" not in new or request.may_see(new):
            alerts.append(Alert(f"`{old}` is now `{new}`. Change it in {code(places)}.", "/config"))
    return alerts


def _stuck_work(request: PageRequest, connection: Connection) -> Iterator[Alert]:
    def seen(query: Select[str, str, str]) -> list[str]:
        rows = connection.execute(query.limit(MAX_COUNTED))
        return [text for lane, payload, text in rows if may_see(request, item_of(lane, payload))]

    if letters := len(seen(select(DeadLetterRow.lane, DeadLetterRow.payload, DeadLetterRow.pool))):
        many = f"{'At least ' if letters == MAX_COUNTED else ''}{count(letters, 'dead letter')}"
        yield Alert(f"{many} to retry or discard.", "/dead-letters", "bad")

    given_up = select(DeadLetterRow.lane, DeadLetterRow.payload, DeadLetterRow.lane)
    for lane, events in Counter(seen(given_up.where(DeadLetterRow.pool == FORWARDS))).most_common(MAX_LINES):
        plugin = code(lane.removeprefix("forward "))
        yield Alert(f"The external plugin {plugin} has missed {count(events, 'event')}.", "/dead-letters", "bad")

    failing = select(TaskRow.lane, TaskRow.payload, TaskRow.error.concat(""))
    causes = Counter(seen(failing.where(TaskRow.due.is_not(None), TaskRow.error.is_not(None))))
    for cause, tasks in causes.most_common(MAX_LINES):
        yield Alert(f"{count(tasks, 'task')} failed and will be tried again: {code(cause)}", "/#queue")

    stalled = seen(select(TimerRow.lane, TimerRow.payload, TimerRow.lane).where(TimerRow.name.startswith("retry ")))
    for lane in stalled[:MAX_LINES]:
        yield Alert(f"A plugin is waiting to try again on {lane}.", f"/pulls/{lane.replace('#', '/')}")
    if more := stalled[MAX_LINES:]:
        yield Alert(f"Plugins are waiting on {count(len(more), 'more item')}.", "/#queue")


def _budgets(request: PageRequest) -> Iterator[Alert]:
    for credential, quota in request.services.github.budgets().items():
        if request.now < quota.reset and quota.remaining < quota.limit * LOW_BUDGET:
            left = f"{count(quota.remaining, 'request')} left until {quota.reset:%H:%M} UTC"
            yield Alert(f"GitHub's budget is low: the {credential} has {left}.", "/#budget")
