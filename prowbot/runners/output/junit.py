"""Finds the failed test cases in a JUnit XML report."""

from contextlib import suppress
from xml.parsers import expat

MAX_REPORT_BYTES = 16 * 1024 * 1024
MAX_SEARCHED_BYTES = 1024 * 1024 * 1024  # the total for a run's XML files
MAX_DEPTH = 100
MAX_FAILED_TESTS = 50
MAX_NAME_LENGTH = 200
OPENING_BYTES = 16 * 1024
_ROOTS = ("testsuites", "testsuite")


def may_be_report(path: str) -> bool:
    return path.lower().endswith(".xml")


def begins_report(start: bytes) -> bool:
    """Return whether a file that starts with these bytes has the root element of a report."""
    tags: list[str] = []
    parser = expat.ParserCreate()
    parser.StartDoctypeDeclHandler = _refuse_doctype
    parser.StartElementHandler = lambda tag, _: tags.append(tag)
    with suppress(expat.ExpatError, ValueError, LookupError):
        parser.Parse(start[:OPENING_BYTES])
    return bool(tags) and tags[0] in _ROOTS


def failed_cases(report: bytes) -> list[str]:
    """Return each failed test case as "classname.name". A malformed report has none."""
    cases = _FailureCollector()
    parser = expat.ParserCreate()
    parser.StartDoctypeDeclHandler = _refuse_doctype
    parser.StartElementHandler = cases.enter
    parser.EndElementHandler = cases.leave
    try:
        parser.Parse(report, True)
    except (expat.ExpatError, ValueError, LookupError):  # expat raises the last two for unsupported encodings
        return []
    return list(cases.failed)


def _refuse_doctype(*_: object) -> None:
    raise ValueError("a document type can declare entities")


class _FailureCollector:
    def __init__(self) -> None:
        self.failed: dict[str, None] = {}
        self._open: list[str] = []  # for each open element, its name if it is a test case

    def enter(self, tag: str, attributes: dict[str, str]) -> None:
        if len(self._open) >= MAX_DEPTH or not (self._open or tag in _ROOTS):
            raise ValueError("not a JUnit report")

        if tag in ("failure", "error") and self._open[-1] and len(self.failed) < MAX_FAILED_TESTS:
            self.failed[self._open[-1]] = None

        parts = (attributes.get("classname"), attributes.get("name")) if tag == "testcase" else ()
        self._open.append(".".join(part for part in parts if part))

    def leave(self, _: str) -> None:
        self._open.pop()
