"""Finds the characters that a word processor or a web page puts into text, and that keep a name from matching."""

import re
import unicodedata

SINGLE_QUOTES = "\u2018\u2019\u201a\u201b\u2032\u2039\u203a\xb4\uff07"
DOUBLE_QUOTES = "\u201c\u201d\u201e\u201f\u2033\xab\xbb\uff02"
SPACES = "\xa0\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f\u3000"
INVISIBLE = "\xad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff"

_DIRECTION_CONTROLS = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
_DASHES = "\u2010\u2011\u2012\u2013\u2014\u2212"
_QUOTES = SINGLE_QUOTES + DOUBLE_QUOTES
_FULL_WIDTH = "\uff01-\uff5e"

_UNSEEN = re.compile(f"[{SPACES}{INVISIBLE}{_DIRECTION_CONTROLS}]")
_OPENING = re.compile(f"[{_QUOTES}]|[{INVISIBLE}]")
_INSIDE_A_WORD = re.compile(f"[{DOUBLE_QUOTES}{_DASHES}{_FULL_WIDTH}]|[{SINGLE_QUOTES}]$")
_IN_CURLY_QUOTES = re.compile(f"[{_QUOTES}].*[{_QUOTES}\"']|[{DOUBLE_QUOTES}][^{_QUOTES}]*")
_PASTED = re.compile(f"[\xa0{INVISIBLE}]")
_OTHER_SCRIPT = re.compile(f"[^\0-\x7f{_QUOTES}{_DASHES}{_FULL_WIDTH}{SPACES}{INVISIBLE}{_DIRECTION_CONTROLS}]")


def suspect_character(name: str) -> str | None:
    """Find a character in a name or a pattern that looks like a plain one, or that cannot be seen.

    Other scripts and emoji need such characters, and a phrase may have a dash or an apostrophe. These are left alone.
    """
    found = _OPENING.match(name)
    if not found and not _OTHER_SCRIPT.search(name):
        found = _UNSEEN.search(name) or (None if " " in name else _INSIDE_A_WORD.search(name))
    return found[0] if found else None


def is_mistyped(name: str, is_quoted: bool) -> bool:
    """Return whether a suspect character is certainly a mistake.

    It is if curly quotes replace YAML's quotes, or a single word has a no-break or zero-width space.
    """
    if _OTHER_SCRIPT.search(name):
        return False
    is_in_curly_quotes = not is_quoted and _IN_CURLY_QUOTES.fullmatch(name)
    return bool(is_in_curly_quotes or (" " not in name and _PASTED.search(name)))


def unseen_character(text: str) -> str | None:
    """The first character that looks like a plain space, or like nothing."""
    found = _UNSEEN.search(text)
    return found[0] if found else None


def describe_character(character: str) -> str:
    """Name the character, and say what to write in its place."""
    code = f"U+{ord(character):04X}"
    if character in _QUOTES:
        return f"there is a curly quote ({character}, {code}), which YAML takes for text; use a straight one"
    if character in _DASHES:
        return f"there is a typographic dash ({character}, {code}); replace it with a plain hyphen"
    if not unseen_character(character):
        return f"there is a full-width character ({character}, {code}); type the word again in plain letters"

    remedy = "replace it with a plain space" if character in SPACES else "delete it"
    name = unicodedata.name(character).lower()
    return f"there is {'an' if name[0] in 'aeiou' else 'a'} {name} ({code}), as copied text often has; {remedy}"
