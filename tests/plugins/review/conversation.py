"""What the tests of hold, lgtm and approve share."""

from contextlib import asynccontextmanager

import pytest

from prowbot.plugins.review.shared.ledger import LedgerEntry

HOLD = "do-not-merge/hold"


def options(plugin, settings):
    return pytest.mark.config(plugins_yaml=f"{plugin}: [{{repos: [acme], {settings}}}]")


def review_option(name):
    return pytest.mark.config(prowbot_yaml=f"review: {{acme: {{{name}: true}}}}")


async def ledger(bot, kind):
    """Each row as "+bob command" or "-bob push". A withdrawal of everyone's grants has "*" for its name."""
    rows = [row for row in await bot.rows(LedgerEntry) if row.kind == kind]
    return [f"{'+' if row.granted else '-'}{'*' if row.subject is None else row.subject} {row.cause}" for row in rows]


def notice(bot, pull):
    return bot.topic(pull, "approval").body


@asynccontextmanager
async def newest_first(github):
    """The webhooks of what happens inside arrive afterwards, one at a time and in reverse."""
    with github.holding_webhooks() as held:
        yield
    for delivery in reversed(held):
        await github.deliver(delivery)
