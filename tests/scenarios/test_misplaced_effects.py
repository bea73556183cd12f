"""An effect that only a worker or only a handler may yield is an error in the other, and is not dropped."""

from dataclasses import dataclass

import pytest

from prowbot.api import ItemRef, ItemTask, Plugin, Reply, Save, SetLabel, StartTask, WorkerPool, WriteTo, anyone

HOLD = "do-not-merge/hold"
ANOTHER_ITEM = ItemRef("acme/widgets", 999)
ROW = object()  # it must never get as far as being saved


@dataclass(frozen=True, slots=True)
class Misplace(ItemTask, tag="test.misplace"):
    pool = WorkerPool("misplacing", size=1)


async def install(bot, place, effect):
    """Add a plugin that yields the effect from its command, its rule or its worker."""
    plugin = Plugin("misplacing", "Yields an effect in the wrong place.")

    @plugin.command("/misplace", allow=anyone)
    async def command(ctx):
        if place == "command":
            yield SetLabel("half-done")
            yield effect
        elif place == "worker":
            yield StartTask(Misplace(ctx.item.ref))

    @plugin.rule()
    async def rule(ctx):
        if place == "rule":
            yield effect

    @plugin.worker
    async def worker(ctx, task: Misplace):
        yield WriteTo(task.ref, SetLabel("half-done"))
        yield effect

    bot.plugins.insert(0, plugin)
    bot.configure("misplacing hold")
    await bot.restart()


@pytest.mark.parametrize(
    ("place", "effect", "message"),
    [
        ("command", WriteTo(ANOTHER_ITEM, SetLabel("bug")), "a handler acts only on its own item"),
        ("command", Save(ROW, ref=ANOTHER_ITEM), "a handler acts only on its own item"),
        ("rule", WriteTo(ANOTHER_ITEM, SetLabel("bug")), "a handler acts only on its own item"),
        ("worker", Reply("done."), "cannot yield Reply"),
        ("worker", SetLabel("bug"), "cannot yield SetLabel"),
        ("worker", Save(ROW), "cannot yield Save"),
    ],
)
async def test_a_misplaced_effect_fails_its_own_plugin_and_no_other(bot, pull, bob, place, effect, message):
    await install(bot, place, effect)

    await bob.comment(pull, "/misplace\n/hold")
    assert pull.labels == {HOLD}

    for _ in range(5):
        await bot.wait(minutes=1)
    letters = await bot.take_dead_letters()
    assert letters
    assert all(letter.error.startswith("TypeError") and message in letter.error for letter in letters)
    assert pull.labels == {HOLD}
    if place != "worker":
        assert "internal error (TypeError)" in bot.reply(pull)


async def test_lists_and_generators_of_effects_are_applied_in_order(bot, pull, bob):
    plugin = Plugin("nesting", "Yields several effects at once.")

    async def swap():
        yield [SetLabel("first", False), SetLabel("third")]

    @plugin.command("/nest", allow=anyone)
    async def command(ctx):
        yield [SetLabel("first"), SetLabel("second")]
        yield swap()
        yield []

    bot.plugins.insert(0, plugin)
    bot.configure("nesting")
    await bot.restart()

    await bob.comment(pull, "/nest")

    assert pull.labels == {"second", "third"}


async def test_a_worker_that_returns_its_effects_fails(bot, pull, bob):
    plugin = Plugin("misplacing", "Returns an effect.")

    @plugin.command("/misplace", allow=anyone)
    async def command(ctx):
        yield StartTask(Misplace(ctx.item.ref))

    @plugin.worker
    async def worker(ctx, task: Misplace):
        return [WriteTo(task.ref, SetLabel("bug"))]

    bot.plugins.insert(0, plugin)
    bot.configure("misplacing")
    await bot.restart()

    await bob.comment(pull, "/misplace")
    for _ in range(5):
        await bot.wait(minutes=1)

    (letter,) = await bot.take_dead_letters()
    assert "must yield its effects" in letter.error
