import pytest
from hypothesis import given
from hypothesis import strategies as st

from prowbot.engine.commands.parser import Match, Misuse, NearMiss, Parser, Syntax, split_names

HOLD = Syntax("/hold [REASON...]")
UNHOLD = Syntax("/hold cancel [NOTE...]", ("/unhold", "/remove-hold"))
LGTM = Syntax("/lgtm")
APPROVE = Syntax("/approve [no-issue]")
UNAPPROVE = Syntax("/approve cancel", ("/remove-approve",))
CLOSE = Syntax("/close")
NOT_PLANNED = Syntax("/close not-planned")
KIND = Syntax("/kind NAME...", ("/sig", "/wg"))
UNKIND = Syntax("/remove-kind NAME...")
ASSIGN = Syntax("/assign [USERS...]", ("/cc",))
PICK = Syntax("/cherry-pick BRANCH [NEXT]", ("/cherrypick",))
UNPICK = Syntax("/cherry-pick cancel BRANCH", ("/cherrypick cancel",))
JOBS = Syntax("/jobs ?")
RETITLE = Syntax("/retitle TITLE...")

parser = Parser(
    [HOLD, UNHOLD, LGTM, APPROVE, UNAPPROVE, CLOSE, NOT_PLANNED, KIND, UNKIND, ASSIGN, PICK, UNPICK, JOBS, RETITLE]
)


@pytest.mark.parametrize(
    ("line", "syntax", "arguments"),
    [
        ("/hold", HOLD, {"reason": ""}),
        ("/HOLD  Until Friday.", HOLD, {"reason": "Until Friday."}),
        ("/hold: wait", HOLD, {"reason": "wait"}),
        ("/hold is this safe?", HOLD, {"reason": "is this safe?"}),
        ("/hold cancellation is broken", HOLD, {"reason": "cancellation is broken"}),
        ("/hold: cancel the deploy first", HOLD, {"reason": "cancel the deploy first"}),
        ("/hold  Cancel", UNHOLD, {"note": ""}),
        ("/hold cancel, thanks", UNHOLD, {"note": "thanks"}),
        ("/unhold all clear", UNHOLD, {"note": "all clear"}),
        ("/lgtm!", LGTM, {}),
        ("/lgtm 🎉", LGTM, {}),
        ("/lgtm❤️ 👍🏽", LGTM, {}),
        ("/lgtm :tada: :+1:", LGTM, {}),
        ("/lgtm:+1:", LGTM, {}),
        ("/approve.", APPROVE, {"no_issue": False}),
        ("/approve No-Issue!", APPROVE, {"no_issue": True}),
        ("/approve cancel", UNAPPROVE, {}),
        ("/close not-planned", NOT_PLANNED, {}),
        ("/kind Bug, flake", KIND, {"name": "Bug, flake"}),
        ("/assign@bob", ASSIGN, {"users": "@bob"}),
        ("/cc @org/team", ASSIGN, {"users": "@org/team"}),
        ("/cherry-pick release/1.2. 🍒", PICK, {"branch": "release/1.2", "next": ""}),
        ("/cherry-pick v1, V2", PICK, {"branch": "v1", "next": "V2"}),
        ("/cherrypick cancel v1", UNPICK, {"branch": "v1"}),
        ("/jobs ?", JOBS, {}),
        ("/retitle :bug: Why  not?", RETITLE, {"title": ":bug: Why  not?"}),
    ],
)
def test_a_command_gives_its_arguments(line, syntax, arguments):
    match = parser.read(line)

    assert (match.syntax, match.arguments) == (syntax, arguments)


def test_a_match_names_the_spelling_used():
    assert parser.read("/SIG node") == Match(KIND, "sig", {"name": "node"})


@pytest.mark.parametrize(
    "line",
    [
        "/approve not yet",
        "/approve the cancellation fix",
        "/approve cancel that",
        "/approve ?",
        "/approve /lgtm",
        "/approve 不行",
        "/lgtm?",
        "/lgtm ❓",
        "/lgtm, if CI passes",
        "/kind",
        "/kind ,",
        "/cherry-pick v1?",
        "/cherry-pick v1 v2 v3",
        "/cherry-pick cancel",
        "/jobs",
    ],
)
def test_words_that_do_not_fit_are_a_misuse(line):
    assert isinstance(parser.read(line), Misuse)


def test_a_misuse_lists_the_ways_to_use_the_name():
    assert parser.read("/Approve later") == Misuse("approve", (APPROVE, UNAPPROVE))


@pytest.mark.parametrize(
    ("line", "typed", "suggestion"),
    [
        ("/aprove", "/aprove", "/approve"),
        ("/Approved!", "/Approved", "/approve"),
        ("/aprove cancel", "/aprove", "/approve cancel"),
        ("/lgmt", "/lgmt", "/lgtm"),
        ("/gltm", "/gltm", "/lgtm"),
        ("/asign @bob", "/asign", "/assign"),
        ("/hold cancle", "/hold cancle", "/hold cancel"),
        ("/hold remove", "/hold remove", "/hold cancel"),
        ("/hold: cancel", "/hold: cancel", "/hold cancel"),
        ("/hodl cancle", "/hodl", "/hold cancel"),
        ("/close not planned", "/close not planned", "/close not-planned"),
        ("/un-hold", "/un-hold", "/unhold"),
        ("/removekind bug", "/removekind", "/remove-kind"),
        ("/remove kind bug", "/remove kind", "/remove-kind"),
    ],
)
def test_a_typo_gets_a_suggestion(line, typed, suggestion):
    assert parser.read(line) == NearMiss(typed, suggestion)


@pytest.mark.parametrize(
    "line",
    [
        *["/usr/bin", "/close.txt", "/hold/x", "/hold/", "/hold:/data", "/aprove/x", "/etc", "/bin", "/lib"],
        *["/holdings are up", "/kindly do it", "/retitled.md", "/holdé", "/fold", "/find", "/sign", "/cd", "/wc"],
        *["/test", "/help", "/cla", "/ci", "/lint", "/rebase", "/clone", "/remove-help", "/", "hold", ""],
    ],
)
def test_paths_words_and_other_bots_commands_are_left_alone(line):
    assert parser.read(line) is None


def test_a_name_known_elsewhere_is_no_typo():
    assert Parser([LGTM], known_elsewhere=frozenset({"lgtmx"})).read("/lgtmx") is None


@pytest.mark.parametrize(
    "synopsis",
    ["", "hold", "/Hold", "/x [A", "/x A word", "/x A... B", "/x [A] B", "/x A [A]", "/x [a...]", "/x [?]", "/x  A"],
)
def test_a_bad_synopsis_is_refused(synopsis):
    with pytest.raises(ValueError, match=r"argument|lower case"):
        Syntax(synopsis)


def test_an_alias_has_no_arguments_of_its_own():
    with pytest.raises(ValueError, match="lower case"):
        Syntax("/hold", ("/pause REASON",))


def test_a_syntax_is_a_value_that_lists_its_parameters():
    assert {Syntax("/approve [no-issue]"), APPROVE} == {APPROVE}
    assert Syntax("/x go TO-BRANCH [dry-run] [WHY...]").parameters == ("to_branch", "dry_run", "why")


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("", []),
        ("@a, @b,@c  d,", ["@a", "@b", "@c", "d"]),
        ("v1.2 c++", ["v1.2", "c++"]),
        ("@a @b! :tada: 🎉", ["@a", "@b"]),
        (":bug:", [":bug:"]),
        ("\"a, b\" 'c d',`e` \u201cf g\u201d.", ["a, b", "c d", "e", "f g"]),
        ("won't can't \"open", ["won't", "can't", '"open']),
        ("@a ?", ["@a", "?"]),
    ],
)
def test_names_are_split_on_blanks_and_commas(text, names):
    assert split_names(text) == names


@given(st.text(), st.from_regex(r"[a-z]+", fullmatch=True), st.text())
def test_a_further_word_never_grants(before, word, after):
    assert not isinstance(parser.read(f"/lgtm{before} {word} {after}"), Match)


@given(st.sampled_from(["/hold", "/approve", "/aprove", "/kind", "/close"]), st.text("acelnor -?!/", max_size=12))
def test_letter_case_never_changes_the_kind_of_reading(name, rest):
    line = name + rest

    assert type(parser.read(line.upper())) is type(parser.read(line))
