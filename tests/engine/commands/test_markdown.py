import pytest
from hypothesis import given
from hypothesis import strategies as st

from prowbot.engine.commands.parser import command_lines


@pytest.mark.parametrize(
    "body",
    [
        "/hold",
        "   /hold \t ",
        "\u00a0/hold\u00a0",
        "Wait.\r\n/hold\r\nThanks",
        "Wait.\r/hold\rThanks",
        "> Ready?\n/hold",
        "> ```\n> quoted code\n/hold",
        "- one\n- two\n/hold",
        "- one\n  /hold",
        "/hold\n---",
        "```\n/lgtm\n```\n/hold",
        "<!--\n/lgtm\n-->\n/hold",
        "<!-- a note -->\n/hold",
        "<!-->\n/hold",
        "/hold <!-- for now -->",
        "/hold <!-- or:\n/lgtm\n-->",
        "Start a comment with `<!--`.\n/hold",
        "GitHub shows a lone <!-- in mid-line as text.\n/hold",
        "```\n<pre><!--\n```\n/hold",
        "<pre>\n/lgtm\n</pre>\n/hold",
        "</code>\n\n/hold",
        "<details>\n<summary>It's long</summary>\n\n/hold\n</details>",
        "a ` b\n/hold",
        "\x00 \ud83d\n/hold",
    ],
)
def test_a_command_in_prose_is_found(body):
    assert command_lines(body) == ["/hold"]


@pytest.mark.parametrize(
    "body",
    [
        "",
        "Should we /hold this?",
        "> /hold",
        "- /hold",
        "`/hold`",
        "    /hold",
        "\t/hold",
        "Text\n    /hold",
        "Text\u2028/hold",
        "```\n/hold\n```",
        "~~~sh\n/hold\n~~~",
        "```\n/hold",
        "````\n```\n/hold\n```\n````",
        "- item\n  ```\n  /hold\n  ```",
        "Type `this:\n/hold\nand wait`",
        "<pre>\n\n/hold\n</pre>",
        "<PRE class='a>b'>\n/hold",
        "<pre></code>\n/hold\n</pre>",
        "See <code>\n/hold\n</code>",
        "</code></pre>\n\n```\n/hold\n```",
        "<!--\n/hold\n-->",
        "<!--\n\n/hold",
        "Text <!-- a > b\n/hold\n-->",
        '<a title=">\n/hold\n">x</a>',
        "![alt\n/hold\n](x.png)",
        "[ref]:\n/hold",
    ],
)
def test_nothing_comes_from_code_quotes_or_hidden_text(body):
    assert command_lines(body) == []


def test_lines_keep_their_order_and_their_text():
    body = "/kind\u00a0bug\n/retitle\tKeep `<!--` & *this*\n/kind\u00a0bug"

    assert command_lines(body) == ["/kind bug", "/retitle Keep `<!--` & *this*", "/kind bug"]


def test_a_plain_remark_is_never_rendered(monkeypatch):
    monkeypatch.delattr("cmarkgfm.markdown_to_html")

    assert command_lines("Looks good, see a/b.\n> /hold") == []


FRAGMENTS = ["/hold", "/kind bug", "\n", "\n\n", "```", "`", "<!--", "-->", "<pre>", "</pre>", "> ", "- ", "  ", "text"]
markdown = st.lists(st.sampled_from(FRAGMENTS), max_size=25).map("".join)


@given(markdown)
def test_a_quoted_or_fenced_text_holds_no_command(body):
    assert command_lines("> " + body.replace("\n", "\n> ")) == []
    assert command_lines(f"~~~\n{body}\n~~~") == []


@given(markdown, st.sampled_from(["\r\n", "\r"]))
def test_line_endings_do_not_matter(body, ending):
    assert command_lines(body.replace("\n", ending)) == command_lines(body)


@given(markdown)
def test_later_paragraphs_never_hide_a_command(body):
    assert command_lines(f"/lgtm\n\n{body}")[0] == "/lgtm"
