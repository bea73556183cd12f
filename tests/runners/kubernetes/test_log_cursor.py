from hypothesis import given
from hypothesis import strategies as st

from prowbot.runners.kubernetes.collector import LogCursor

LINES = st.lists(st.tuples(st.integers(0, 3), st.sampled_from(["", "same", "2030-01-07T09:00:59Z x"])), max_size=12)


@given(LINES, st.lists(st.integers(0, 300), max_size=5), st.integers(1, 90))
def test_wherever_the_stream_breaks_the_log_arrives_once(lines, breaks, chunk):
    stamped = [(f"2030-01-07T09:00:0{second}", text) for second, text in sorted(lines, key=lambda line: line[0])]
    bookmark, log = LogCursor(), b""

    for end in [*breaks, None]:
        since = bookmark.reopen().get("sinceTime", "")[:19]
        stream = "".join(f"{at}.123456789Z {text}\n" for at, text in stamped if at >= since).encode()[:end]
        log += b"".join(bookmark.take(stream[start : start + chunk]) for start in range(0, len(stream), chunk))

    assert log.decode() == "".join(f"{text}\n" for _, text in stamped)
