"""The worked example of docs/guides/bugzilla.md, and what the conversations about it share."""

import re
from pathlib import Path

import pytest

_PAGE = (Path(__file__).parents[3] / "docs/guides/bugzilla.md").read_text()
RULES, RECHECKS = re.findall(r"```yaml\n(.*?)```", _PAGE, re.DOTALL)

VALID = "bugzilla/valid-bug"
INVALID = "bugzilla/invalid-bug"

on_both_flavours = pytest.mark.parametrize("flavour", ["stock", "redhat"])


def title(bug):
    return f"Bug {bug.id}: Fix the crash"


def link(pull):
    return f"acme/widget/pull/{pull.number}"


def verdict(pull):
    return pull.labels & {VALID, INVALID}


def writes(bugzilla):
    return [call for call in bugzilla.calls if call.is_write]
