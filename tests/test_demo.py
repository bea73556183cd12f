import io

from rich.console import Console

from prowbot.demo import play


async def test_the_demo_takes_a_pull_request_to_lgtm_and_approved():
    screen = io.StringIO()

    await play(Console(file=screen, width=120))

    assert "Did you mean /approve?" in screen.getvalue()
    assert "ends with approved, kind/feature, lgtm," in screen.getvalue()
