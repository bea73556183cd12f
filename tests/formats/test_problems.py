from prowbot.formats.problems import Problem


def test_a_problem_starts_with_its_place():
    assert str(Problem("a/OWNERS", 3, "broken")) == "a/OWNERS:3: broken"
    assert str(Problem("a/OWNERS", None, "broken")) == "a/OWNERS: broken"
