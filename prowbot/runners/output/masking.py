"""Masks secrets in a stream of bytes, wherever its chunks happen to end."""

import base64
from collections.abc import Iterator

MASK = b"***"
MIN_SECRET_BYTES = 5  # to mask "true" or "}" would shred the log and protect nothing


class Secrets:
    def __init__(self) -> None:
        self.forms: frozenset[bytes] = frozenset()
        self.longest = 0

    def add(self, secret: bytes) -> None:
        value = secret.strip()
        if len(value) < MIN_SECRET_BYTES:
            return

        forms = {value, *(line.strip() for line in value.splitlines()), *_inside_base64(value)}
        for variant in (secret, value, value + b"\n"):
            # The `base64` command wraps its lines.
            forms |= {base64.b64encode(variant), *base64.encodebytes(variant).splitlines()}

        self.forms |= {form for form in forms if len(form) >= MIN_SECRET_BYTES}
        self.longest = max(map(len, self.forms))

    def masked(self, text: str) -> str:
        """What UTF-8 cannot hold is replaced too."""
        return Masker(self).feed(text.encode(errors="replace"), last=True).decode(errors="replace")


class Masker:
    """Holds back only what may yet turn out to be a secret. Secrets that overlap get one mask."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._held = b""
        self._covered = 0  # how much of what is held lies under a mask that is out already

    def feed(self, data: bytes, last: bool = False) -> bytes:
        text = self._held + data
        forms = self._secrets.forms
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
    """The characters that the value alone decides, at each offset in a longer encoded text such as "user:token"."""
    for offset, shared in enumerate((0, 2, 3)):
        yield base64.b64encode(bytes(offset) + value)[shared : (offset + len(value)) * 4 // 3]


def _spans(form: bytes, text: bytes, before: int) -> Iterator[tuple[int, int]]:
    start = text.find(form)
    while 0 <= start < before:
        yield start, start + len(form)
        start = text.find(form, start + 1)


def _unfinished(form: bytes, text: bytes) -> int:
    """Where the text ends in the beginning of the form, or else its length."""
    view = memoryview(text)
    start = text.find(form[0], max(0, len(text) - len(form) + 1))
    while start >= 0 and not form.startswith(view[start:]):
        start = text.find(form[0], start + 1)
    return start if start >= 0 else len(text)
