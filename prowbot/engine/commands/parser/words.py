"""Tells a command's words from the punctuation and emoji that people put around them."""

import re

_SHORTCODE = re.compile(r":[a-z0-9_+-]{1,40}:")
_QUESTION = re.compile(r"[?\uff1f\u2049\u2753\u2754]|:(?:grey_)?question:")
_WORD_CHARACTER = re.compile(r"\w")
_STOPS = ".,:;!"
_QUOTED = r"""(?x:
      ["\u201c\u201e] [^"\u201c\u201d\u201e]++ ["\u201c\u201d]
    | ['\u2018] [^'\u2018\u2019]++ ['\u2019]
    | ` [^`]++ `
)"""
_NAME = re.compile(rf"{_QUOTED}(?=[\s.,:;!]|$)|[^\s,]+")
_WHOLLY_QUOTED = re.compile(rf"({_QUOTED})[.,:;!]*+")
_REVERSALS = frozenset(
    {"cancel", "stop", "abort", "kill", "remove", "undo", "clear", "skip", "not", "except", "without", "but"}
)


def is_decoration(text: str) -> bool:
    """Whether `text` holds nothing but blanks, punctuation and emoji."""
    return not _WORD_CHARACTER.search(_SHORTCODE.sub("", text))


def is_question(text: str) -> bool:
    return _QUESTION.search(text) is not None


def without_stops(word: str) -> str:
    """Drops the end of a sentence from a word. Other signs may be part of a name, as in `c++`."""
    return word if _SHORTCODE.fullmatch(word) else word.rstrip(_STOPS)


def after_word(rest: str) -> str | None:
    """`rest` less the punctuation that clings to the word before it; None if that word goes on, as a path does."""
    clinging = rest.partition(" ")[0]
    if clinging.startswith("@"):
        return rest
    if "/" in clinging or "\\" in clinging:
        return None
    if is_decoration(clinging):
        return rest[len(clinging) :].lstrip()
    if clinging[0] in ",:;!":
        return rest.lstrip(_STOPS)
    return None


def is_reversal(word: str) -> bool:
    """Whether a word takes back or leaves out what stands beside it, as in `/test cancel e2e`."""
    return word.lower() in _REVERSALS


def unquoted(name: str) -> str:
    """Take straight quotes, curly quotes or backticks from around a name."""
    quoted = _WHOLLY_QUOTED.fullmatch(name)
    return quoted[1][1:-1] if quoted else name


def split_names(text: str) -> list[str]:
    """Splits on blanks and commas outside quotes. A full stop or an emoji after the last name is not in the list."""
    names = _NAME.findall(text)
    while len(names) > 1 and is_decoration(names[-1]) and not is_question(names[-1]):
        names.pop()
    if names:
        names[-1] = without_stops(names[-1]) or names[-1]
    return [unquoted(name) for name in names]
