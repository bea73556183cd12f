"""The functions that a Go template may call, and how it prints a value."""

import json
import operator
import re
from collections.abc import Callable
from functools import reduce
from typing import Any
from urllib.parse import quote_plus


def shown(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list | tuple):
        return f"[{' '.join(map(shown, value))}]"
    return "" if value is None else str(value)


def _printf(layout: str, *values: object) -> str:
    if re.search(r"%[^sdvq]", layout.replace("%%", "") + " "):
        raise ValueError("`printf` knows only %s, %d, %v and %q")
    verbs = [verb for verb in re.findall(r"%(.)", layout) if verb != "%"]
    texts = [
        json.dumps(shown(value), ensure_ascii=False) if verb == "q" else shown(value)
        for verb, value in zip(verbs, values, strict=True)
    ]
    return re.sub(r"%(.)", lambda verb: "%" if verb[1] == "%" else texts.pop(0), layout)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "and": lambda *values: values[-1],  # the renderer stops at the first value that decides
    "or": lambda *values: values[-1],
    "not": operator.not_,
    "eq": lambda first, *others: first in others,
    "ne": operator.ne,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
    "len": len,
    "index": lambda value, *keys: reduce(lambda at, key: at.get(key) if isinstance(at, dict) else at[key], keys, value),
    "slice": lambda value, start=0, end=None: value[start:end],
    "print": lambda *values: "".join(map(shown, values)),
    "println": lambda *values: " ".join(map(shown, values)) + "\n",
    "printf": _printf,
    "urlquery": lambda value: quote_plus(shown(value)),
}
