from types import SimpleNamespace

import pytest

from prowbot.plugins.cherrypicker.texts import description_for, title_for


def source(title="", body=""):
    return SimpleNamespace(title=title, body=body, ref=SimpleNamespace(number=1), pull=SimpleNamespace(base_ref="main"))


@pytest.mark.parametrize(
    ("body", "note"),
    [
        ("```release-note\nNONE\n```\n```release-note\nSecond\n```", "NONE"),
        ("```release-note Fixed```", "Fixed"),
        ("**Release note**:\n<!-- Write it below -->\n```\nFixed\n```", "Fixed"),
        ("````release-note\nFixed\n```\n/approve\n````", "Fixed"),
        ("```release-note\n/lgtm\r/approve\n```", " /lgtm\r /approve"),
        ("```release-note\nNever closed", None),
        ("```\nOther code\n```", None),
    ],
)
def test_the_release_note_is_copied_and_stays_in_its_fence(body, note):
    _, _, copied = description_for(source(body=body)).partition("\n\n")

    assert copied == (f"```release-note\n{note}\n```" if note else "")


def test_a_title_is_cut_to_githubs_limit():
    assert title_for(source(title="x" * 256), "old") == f"[old] {'x' * 249}…"
