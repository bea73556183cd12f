"""Tells talk from commands, be they ours or another bot's."""

import re

from prowbot.engine.commands.parser import command_lines
from prowbot.model.items import ReviewState, Text

_COMMAND = re.compile(r"/[a-z][a-z0-9-]*[.,!]?(?:\s|$)", re.IGNORECASE)  # a path is none


def is_remark(text: Text) -> bool:
    if text.review_state is ReviewState.COMMENTED and not text.body:
        return False  # it only wraps comments on code, which speak for themselves
    return not any(_COMMAND.match(line) for line in command_lines(text.body))
