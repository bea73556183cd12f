"""Masks secrets in a stream of bytes, wherever its chunks happen to end."""

import base64
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from urllib.parse import quote, quote_plus

MASK = b"***"
MIN_SECRET_BYTES = 5  # masking values such as "true" or "}" would ruin the log and protect nothing

# The punctuation that common encoders leave alone in a URL: Python and Go, paths, JavaScript, Java and browsers' forms.
_KEPT_IN_URLS = ("", "/", "/$&+,:;=@", "!'()*", "!#$&'()*+,/:;=?@", "*")
# Characters that JSON encoders optionally write as `\\u00XX`: most encoders, Go, Gson and .NET.
_ESCAPED_IN_JSON = ("", "<>&", "<>&='", "<>&'+`")
_BASE64_WIDTHS = (64, 76)  # where `openssl` and `base64` wrap their lines
_HEX_ESCAPE = re.compile(r"(?<=%)[0-9A-Fa-f]{2}|(?<=\\u)[0-9A-Fa-f]{4}")


class SecretForms:
    """The secrets to mask, each in the forms that a job may print: plain, base64, URL-encoded and JSON-escaped."""

    def __init__(self) -> None:
        self._forms: defaultdict[bytes, set[bytes]] = defaultdict(set)  # by their text without line breaks
        self.longest = 0

    def add(self, secret: bytes) -> None:
        value = secret.strip()
        if len(value) < MIN_SECRET_BYTES:
            return

        forms = {value, *(line.strip() for line in value.splitlines()), *_inside_base64(value)}
        for variant in (secret, value, value + b"\n"):
            # The `base64` command wraps its lines.
            forms |= {base64.b64encode(variant), *base64.encodebytes(variant).splitlines()}
        forms |= {form.replace(b"+", b"-").replace(b"/", b"_") for form in _inside_base64(value)}  # as in a JWT
        forms |= {wrapped for form in _inside_base64(value) for wrapped in _wrapped(form)}
        forms |= _escaped(value) | _escaped(base64.b64encode(value))

        for form in forms:
            if len(form) >= MIN_SECRET_BYTES:
                self._forms[form.replace(b"\n", b"")].add(form)
                self.longest = max(self.longest, len(form))

    def likely_in(self, text: bytes) -> list[bytes]:
        """List the forms that the text may contain, or end in the middle of.

        Forms that differ only in their line breaks are ruled out by one search.
        """
        joined = text.replace(b"\n", b"") if self._forms else b""
        found = (key for key in self._forms if key in joined or _unfinished(key, joined) < len(joined))
        return [form for key in found for form in self._forms[key]]

    def masked(self, text: str) -> str:
        """Return the text with its secrets masked. Characters that UTF-8 cannot hold are replaced too."""
        return Masker(self).feed(text.encode(errors="replace"), last=True).decode(errors="replace")


class Masker:
    """Masks a stream, and holds back only bytes that may be the start of a secret. Overlapping secrets get one mask."""

    def __init__(self, secrets: SecretForms) -> None:
        self._secrets = secrets
        self._held = b""
        self._covered = 0  # how many held bytes are covered by a mask that was already returned

    def feed(self, data: bytes, last: bool = False) -> bytes:
        text = self._held + data
        forms = self._secrets.likely_in(text)
        cut = len(text) if last else min((_unfinished(form, text) for form in forms), default=len(text))

        pieces = []
        position = self._covered
        for start, end in sorted(span for form in forms for span in _spans(form, text, before=cut)):
            if start >= position:
                pieces += [text[position:start], MASK]
            position = max(position, end)
        pieces.append(text[position:cut])

        self._held = text[cut:]
        self._covered = max(0, position - cut)
        return b"".join(pieces)


def _inside_base64(value: bytes) -> Iterator[bytes]:
    """Yield the base64 characters that depend only on the value, for each alignment in a text such as "user:token"."""
    for offset, shared in enumerate((0, 2, 3)):
        yield base64.b64encode(bytes(offset) + value)[shared : (offset + len(value)) * 4 // 3]


def _wrapped(form: bytes) -> Iterator[bytes]:
    """Break a piece of base64 into lines, for each column at which it can begin in a longer text."""
    for width in _BASE64_WIDTHS:
        for first in range(1, width + 1):
            lines = [form[:first], *(form[start : start + width] for start in range(first, len(form), width))]
            yield b"\n".join(lines)


def _escaped(value: bytes) -> set[bytes]:
    """Return the value as written in a URL or a JSON string, with hex digits in either letter case."""
    forms = {*_in_urls(value), *_in_json(value.decode(errors="replace"))}
    forms |= {_HEX_ESCAPE.sub(lambda digits: digits[0].lower(), form) for form in forms}
    forms |= {_HEX_ESCAPE.sub(lambda digits: digits[0].upper(), form) for form in forms}
    return {form.encode() for form in forms}


def _in_urls(value: bytes) -> Iterator[str]:
    for kept in _KEPT_IN_URLS:
        for form in (quote(value, safe=kept), quote_plus(value, safe=kept)):
            yield from (form, form.replace("~", "%7E"))
    yield quote(quote(value, safe=""), safe="")  # a URL within a URL


def _in_json(value: str) -> Iterator[str]:
    for ascii_only in (True, False):
        plain = json.dumps(value, ensure_ascii=ascii_only)[1:-1]
        yield plain.replace("/", "\\/")
        yield json.dumps(plain, ensure_ascii=False)[1:-1]  # JSON within JSON
        for escaped in _ESCAPED_IN_JSON:
            yield plain.translate({ord(char): f"\\u{ord(char):04x}" for char in escaped})


def _spans(form: bytes, text: bytes, before: int) -> Iterator[tuple[int, int]]:
    start = text.find(form)
    while 0 <= start < before:
        yield start, start + len(form)
        start = text.find(form, start + 1)


def _unfinished(form: bytes, text: bytes) -> int:
    """Return the index from which the text's end is a prefix of the form, or else the text's length."""
    view = memoryview(text)
    start = text.find(form[0], max(0, len(text) - len(form) + 1))
    while start >= 0 and not form.startswith(view[start:]):
        start = text.find(form[0], start + 1)
    return start if start >= 0 else len(text)
