"""Pytest fixtures that test a plugin as a conversation with the real bot, against a simulated GitHub on loopback.

Switch them on with `pytest_plugins = ["prowbot.testing"]` in conftest.py. docs/writing-plugins.md lists them.
"""

from prowbot.testing.bot import Bot
from prowbot.testing.visitors import OPERATOR

__all__ = ["OPERATOR", "Bot"]

pytest_plugins = ["prowbot.testing.world", "prowbot.testing.visitors"]
