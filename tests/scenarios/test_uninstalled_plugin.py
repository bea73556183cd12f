"""Work that a plugin has queued outlasts the plugin, as dead letters."""

from dataclasses import dataclass
from datetime import timedelta

import pytest

from prowbot.api import (
    Access,
    Emit,
    Event,
    ItemTask,
    Pages,
    Plugin,
    SetLabel,
    SetTimer,
    StartTask,
    Unavailable,
    WorkerPool,
    anyone,
)
from prowbot.db.tables import TaskRow, TimerRow
from prowbot.model.errors import BrokenPlugin
from prowbot.model.stored import Stored

pytestmark = pytest.mark.config("hold")


@pytest.fixture
async def uninstall(bot):
    """Installs a plugin whose worker and listener never succeed, and gives a function that removes it."""

    @dataclass(frozen=True)
    class Check(ItemTask, tag="qa.check"):
        pool = WorkerPool("qa", 1)

    @dataclass(frozen=True)
    class Checked(Event, tag="qa.checked"):
        pass

    plugin = Plugin("qa", "")

    @plugin.command("/qa", allow=anyone)
    async def start(ctx):
        soon, ref = ctx.now + timedelta(hours=1), ctx.item.ref
        yield StartTask(Check(ref))
        yield SetTimer("qa task", soon, StartTask(Check(ref)))
        yield SetTimer("qa event", soon, Emit(ref, Checked()))
        yield SetTimer("qa first event", ctx.now, Emit(ref, Checked()))

    @plugin.worker
    async def check(ctx, task: Check):
        raise Unavailable("the lab is closed")
        yield

    @plugin.listen(Checked)
    async def report(ctx, event):
        raise Unavailable("the lab is closed")
        yield SetLabel("checked")

    async def uninstall():
        await bot.stop()
        bot.plugins.remove(plugin)
        del Stored.classes["qa.check"], Stored.classes["qa.checked"]
        bot.configure("hold")
        await bot.start()

    bot.plugins.append(plugin)
    bot.configure("hold qa")
    await bot.restart()
    return uninstall


async def test_its_work_becomes_dead_letters_and_commands_go_on(bot, uninstall, pull, bob):
    await bob.comment(pull, "/qa")

    await uninstall()
    await bob.comment(pull, "/hold")
    await bot.wait(hours=1)

    assert pull.labels == {"do-not-merge/hold"}
    assert sorted(letter.error.removeprefix("UnknownTag: ") for letter in await bot.take_dead_letters()) == [
        "no installed plugin has the worker pool `qa`",
        "no installed plugin has the worker pool `qa`",
        "no installed plugin knows `qa.checked`",
        "the plugin qa is not installed",
    ]
    assert not [row for table in (TaskRow, TimerRow) for row in await bot.rows(table) if "qa." in row.payload]


@pytest.mark.parametrize("path", ["/audit", "/pulls/{a}/{b}/{c:[0-9]{1,3}}", "/metrics", "/static/x.css"])
async def test_a_route_that_is_taken_stops_the_start(bot, path):
    pages = Pages("acme_qa")
    pages.page(path, Access.ANYONE)(None)
    bot.plugins.append(Plugin("qa", "", pages=pages))

    with pytest.raises(BrokenPlugin, match=r"the route GET /.* is taken by"):
        await bot.restart()
