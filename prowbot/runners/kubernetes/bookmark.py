"""Our place in a container's log, so that a broken stream goes on with nothing lost or repeated."""

import re

_LINE = re.compile(rb"[^\n]*\n|[^\n]+")
_STAMP = re.compile(rb"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.\d+)?(Z|[+-]\d\d:\d\d) ")
_LONGEST_STAMP = 36


class Bookmark:
    """A log can be asked for only from a whole second on, so the place is a second and a count of bytes in it."""

    def __init__(self) -> None:
        self._second = b""
        self._taken = 0
        self.reopen()

    def reopen(self) -> dict[str, str]:
        """Starts on a new stream, and gives the query for it."""
        self._to_skip = self._taken
        self._held = b""
        self._at_line_start = True
        self._in_second = True
        return {"timestamps": "true"} | ({"sinceTime": self._second.decode()} if self._second else {})

    def take(self, chunk: bytes) -> bytes:
        """What is new in the stream's next chunk, without the timestamps."""
        data, self._held = self._held + chunk, b""
        new = []
        for piece in _LINE.findall(data):
            ends_line = piece.endswith(b"\n")
            if self._at_line_start:
                if stamp := _STAMP.match(piece):
                    self._enter(stamp[1] + stamp[2])
                    piece = piece[stamp.end() :]
                elif not ends_line and len(piece) < _LONGEST_STAMP:
                    self._held = piece
                    break
            self._at_line_start = ends_line

            if self._in_second:
                skipped = min(self._to_skip, len(piece))
                self._to_skip -= skipped
                self._taken += len(piece) - skipped
                piece = piece[skipped:]
            new.append(piece)
        return b"".join(new)

    def _enter(self, second: bytes) -> None:
        if second > self._second:
            self._second, self._taken, self._to_skip = second, 0, 0
        # Lines of stdout and stderr can be a little out of order.
        self._in_second = second == self._second
