"""Template filters for times, links, label colours and sentences with Markdown code spans."""

import re
from datetime import datetime, timedelta
from itertools import pairwise

from markupsafe import Markup, escape

from prowbot.config import Config
from prowbot.model.items import Item

GREY = "ededed"  # GitHub's colour for a new label

_UNITS = ((86_400, "d"), (3_600, "h"), (60, "min"), (1, "s"))
_TICKS = re.compile("(`+)")


def span(length: timedelta) -> str:
    """Format a duration, such as "3 h 20 min" or "12 d"."""
    seconds = int(abs(length).total_seconds())
    for (size, unit), (smaller, small_unit) in pairwise(_UNITS):
        if seconds >= size:
            whole, rest = seconds // size, seconds % size // smaller
            return f"{whole} {unit} {rest} {small_unit}" if rest and whole < 10 else f"{whole} {unit}"
    return f"{seconds} s"


def ago(then: datetime, now: datetime) -> Markup:
    length = " ".join(span(now - then).split()[:2])
    words = f"{length} ago" if then < now else f"in {length}"
    if abs(now - then) < timedelta(minutes=1):
        words = "just now" if then <= now else "in a moment"
    return Markup('<time datetime="{0}" title="{1}">{2}</time>').format(
        then.isoformat(timespec="seconds"), f"{then:%Y-%m-%d %H:%M:%S} UTC", words
    )


def prose(sentence: str) -> Markup:
    """Turn Markdown code spans into <code> elements, and escape all other text."""
    parts = _TICKS.split(sentence)
    last_of = {ticks: place for place, ticks in enumerate(parts) if place % 2}
    html, place = [], 0
    while place < len(parts):
        if place % 2 and last_of[parts[place]] > place:
            end = parts.index(parts[place], place + 1)
            html.append(Markup("<code>{}</code>").format("".join(parts[place + 1 : end]).strip()))
            place = end
        else:
            html.append(escape(parts[place]))
        place += 1
    return Markup("").join(html)


def web_link(address: str | None) -> str:
    """Return an untrusted URL if it is HTTP or HTTPS, or else "#". Escaping alone would let `javascript:` through."""
    return address if address and address.lower().startswith(("https://", "http://")) else "#"


def label_colour(config: Config, item: Item, name: str) -> str:
    if colour := item.label_colours.get(name.lower()):
        return colour
    look = config.label_look(item.ref.repo, name)
    return look.color if look else GREY
