import io

from rich.console import Console

from prowbot.demo import play
from prowbot.demo.timeline import render_markdown


async def test_the_demo_takes_a_pull_request_to_lgtm_and_approved():
    screen = io.StringIO()

    await play(Console(file=screen, width=120))

    assert "Did you mean /approve?" in screen.getvalue()
    assert "ends with approved, kind/feature, lgtm," in screen.getvalue()


async def test_a_real_server_has_none_of_the_demo(operator):
    for path in ("/demo", "/demo/github/acme/widget", "/conversation", "/conversation/1"):
        await operator.get(path, 404)
    await operator.post("/conversation/clock", 405)

    assert "Simulated" not in (await operator.get("/pulls")).html


def test_a_comment_brings_no_markup_script_link_or_image_of_its_own():
    html = render_markdown("**a** <script>b</script> [c](javascript:d) ![e](http://127.0.0.1/f.png)")

    assert "<strong>a</strong>" in html
    assert not any(part in html for part in ("<script", "javascript:", "<img"))
