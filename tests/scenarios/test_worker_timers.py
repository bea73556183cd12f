"""A timer is set wherever a task may give one: in `apply_now`, and in what replaces the task in shadow mode."""

from dataclasses import dataclass
from datetime import UTC, datetime

import pytest

from prowbot.api import ItemTask, Plugin, SetTimer, StartTask, WorkerPool, anyone

POOL = WorkerPool("reminders", size=1)
DUE = datetime(2030, 1, 8, tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class Remind(ItemTask, tag="reminder.remind"):
    pool = POOL
    runs_in_shadow = True


@dataclass(frozen=True, slots=True)
class Schedule(ItemTask, tag="reminder.schedule"):
    pool = POOL

    def timer(self):
        return SetTimer("reminder", DUE, StartTask(Remind(self.ref)))

    def in_shadow(self):
        return [self.timer()]


@pytest.mark.parametrize("prowbot_yaml", ["", "shadow: {'*': true}"], ids=["apply_now", "in_shadow"])
async def test_a_tasks_timer_is_not_dropped(bot, pull, bob, prowbot_yaml):
    plugin, reminded = Plugin("reminder", "Reminds."), []

    @plugin.command("/remind", allow=anyone)
    async def command(ctx):
        yield StartTask(Schedule(ctx.item.ref))

    @plugin.worker
    async def schedule(ctx, task: Schedule):
        await ctx.apply_now(task.timer())

    @plugin.worker
    async def remind(ctx, task: Remind):
        reminded.append(task.ref.number)

    bot.plugins.insert(0, plugin)
    bot.configure("reminder", prowbot_yaml=prowbot_yaml)
    await bot.restart()

    await bob.comment(pull, "/remind")
    assert reminded == []

    await bot.wait(days=1)
    assert reminded == [pull.number]
