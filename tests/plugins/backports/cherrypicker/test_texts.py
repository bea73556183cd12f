from types import SimpleNamespace

import pytest

from prowbot.plugins.backports.cherrypicker.texts import description_for, title_for


def source(title="", body=""):
    return SimpleNamespace(title=title, body=body, ref=SimpleNamespace(number=1), pull=SimpleNamespace(base_ref="main"))


@pytest.mark.parametrize(
    ("body", "note"),
    [
        ("```release-note\nNONE\n```\n```release-note\nSecond\n```", "NONE"),
        ("```release-note Fixed```", "Fixed"),
        ("**Release note**:\n<!-- Write it below -->\n```\nFixed\n```", "Fixed"),
        ("```release-note\n/lgtm\r/approve\n```", " /lgtm\r /approve"),
        ("```release-note\nNever closed", "Never closed"),
        ("```\nOther code\n```", None),
    ],
)
def test_the_release_note_is_copied_and_stays_in_its_fence(body, note):
    _, _, copied = description_for(source(body=body)).partition("\n\n")

    assert copied == (f"```release-note\n{note}\n```" if note else "")


@pytest.mark.parametrize(("inner", "copied"), [(3, 3), (300, 80)])
def test_a_note_with_code_in_it_is_copied_whole_into_a_longer_fence(inner, copied):
    description = description_for(source(body=f"~~~release-note\nRun\n{'`' * inner}\n/approve\n~~~"))

    assert description.endswith(f"\n\n`{'`' * copied}release-note\nRun\n{'`' * copied}\n /approve\n`{'`' * copied}")


def test_a_title_is_cut_to_githubs_limit():
    assert title_for(source(title="x" * 256), "old") == f"[old] {'x' * 249}…"
