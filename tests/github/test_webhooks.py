import hmac
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prowbot.github.webhooks import Envelope, is_signed, read_envelope, read_payload, read_webhook
from prowbot.model.errors import Unreadable
from prowbot.model.items import ItemRef, ReviewState, State, TextKind
from prowbot.model.webhooks import Action, PushWebhook, RepoPart, RepoWebhook
from tests.github.samples import COMMENT, ISSUE, PULL, REVIEW

REPO = "Acme/widgets"
COMMIT = {"added": ["a"], "removed": ["b"], "modified": ["c"]}
PUSH = {"ref": "refs/heads/release/1", "after": "tip", "commits": [COMMIT]}


def body(**fields):
    return json.dumps({"repository": {"full_name": REPO}, "sender": {"login": "Carol"}} | fields).encode()


def payload(**fields):
    return read_payload(body(**fields))


def webhook(event, **fields):
    return read_webhook(event, payload(**fields))


def sign(secret):
    return "sha256=" + hmac.new(secret, b"{}", "sha256").hexdigest()


def test_any_of_the_secrets_may_sign_but_never_an_empty_one():
    assert is_signed(b"{}", sign(b"new"), [b"old", b"new"])
    assert not is_signed(b"{ }", sign(b"new"), [b"new"])
    assert not is_signed(b"{}", sign(b""), [b""])
    assert not is_signed(b"{}", sign(b"new"), [])


@pytest.mark.parametrize("header", ["", "sha256=", "sha256=é", "\udcff", sign(b"key")[7:], sign(b"other")])
def test_an_odd_signature_is_just_wrong(header):
    assert not is_signed(b"{}", header, [b"key"])


@pytest.mark.parametrize("raw", [b"", b"{", b"[]", b"null", b"\xff", pytest.param(b"[" * 100_000, id="deep")])
def test_a_body_that_is_no_json_object_is_unreadable(raw):
    with pytest.raises(Unreadable, match="JSON"):
        read_payload(raw)


@pytest.mark.parametrize("read", [read_envelope, read_webhook])
@pytest.mark.parametrize(
    ("event", "fields"),
    [
        ("star", {"action": "created"}),
        ("issues", {"action": "pinned", "issue": ISSUE}),
        ("issues", {"action": ["opened"], "issue": ISSUE}),
        ("issues", {"action": "opened", "issue": ISSUE, "repository": None}),
        ("push", PUSH | {"ref": "refs/notes/commits"}),
    ],
)
def test_what_we_do_not_use_is_passed_over(read, event, fields):
    assert read(event, payload(**fields)) is None


def test_a_malformed_payload_keeps_its_lane_and_names_the_field():
    raw = payload(action="created", issue=ISSUE | {"labels": "oops"}, comment=COMMENT)

    assert read_envelope("issue_comment", raw) == Envelope(REPO, 5, "created", sender="carol")
    with pytest.raises(Unreadable, match=r"issue_comment webhook: issue\.labels"):
        read_webhook("issue_comment", raw)


@pytest.mark.parametrize("number", [True, "5", -1, 2**31, None])
def test_an_impossible_number_is_left_off_the_envelope(number):
    assert read_envelope("issues", payload(action="closed", issue={"number": number})).number is None


@pytest.mark.parametrize(
    ("fields", "text", "previous"),
    [
        ({"action": "opened"}, "/kind bug", None),
        ({"action": "edited", "changes": {"body": {"from": "old"}}}, "/kind bug", "old"),
        ({"action": "edited", "changes": {"body": {"from": None}}}, "/kind bug", ""),
        ({"action": "edited", "changes": {"title": {"from": "old"}}}, None, None),
        ({"action": "closed"}, None, None),
    ],
)
def test_the_description_is_the_text_only_when_new_or_changed(fields, text, previous):
    found = webhook("issues", issue=ISSUE, **fields)

    assert (found.text and found.text.body, found.previous_body) == (text, previous)


def test_an_opened_pull_request():
    people = {
        "assignees": [{"login": "Dan"}, None],
        "requested_reviewers": [{"login": "Bob"}],
        "requested_teams": [{"slug": "api"}],
    }

    found = webhook("pull_request", action="opened", pull_request=PULL | people)

    assert (found.action, found.actor, found.item.ref) == (Action.OPENED, "carol", ItemRef(REPO, 5))
    assert (found.text.kind, found.text.id, found.text.author) == (TextKind.DESCRIPTION, 0, "alice")
    assert found.text.updated_at == found.item.updated_at
    assert found.item.assignees == {"dan"}
    assert found.item.pull.reviewers == {"bob", "acme/api"}
    assert (found.item.pull.head_repo, found.item.pull.merge_sha) == (None, None)


def test_a_merge_shows_in_both_views_of_a_pull_request():
    merged = {"merged_at": ISSUE["updated_at"]}
    closed = {"state": "closed"}

    as_pull = webhook("pull_request", action="closed", pull_request=PULL | closed | merged).item
    as_issue = webhook("issues", action="closed", issue=ISSUE | closed | {"pull_request": merged}).item

    assert (as_pull.state, as_pull.pull.merge_sha) == (State.MERGED, "merge")
    assert (as_issue.state, as_issue.is_pull, as_issue.pull) == (State.MERGED, True, None)


def test_a_notice_says_what_was_there_before():
    pushed = webhook("pull_request", action="synchronize", pull_request=PULL, before="old")
    moved = webhook("pull_request", action="edited", pull_request=PULL, changes={"base": {"ref": {"from": "dev"}}})
    unlabeled = webhook("pull_request", action="unlabeled", pull_request=PULL, label={"name": "LGTM"})

    assert (pushed.action, pushed.previous_head) == (Action.PUSHED, "old")
    assert (moved.previous_base, moved.text) == ("dev", None)
    assert unlabeled.label == "LGTM"


def test_an_edit_that_left_the_body_alone_has_no_previous_body():
    found = webhook("pull_request_review_comment", action="edited", pull_request=PULL, comment=COMMENT, changes={})

    assert (found.action, found.text.kind, found.previous_body) == (Action.TEXT_EDITED, TextKind.CODE_COMMENT, None)


def test_a_review_has_its_state_and_commit_unless_it_is_pending():
    text = webhook("pull_request_review", action="submitted", pull_request=PULL, review=REVIEW).text
    pending = REVIEW | {"state": "pending", "submitted_at": None}

    assert (text.review_state, text.commit, text.body) == (ReviewState.APPROVED, "head", "")
    assert webhook("pull_request_review", action="edited", pull_request=PULL, review=pending) is None


def test_an_edited_review_is_dated_by_its_pull_request():
    found = webhook("pull_request_review", action="edited", pull_request=PULL, review=REVIEW)

    assert found.text.created_at < found.text.updated_at == found.item.updated_at


def test_a_deleted_user_is_ghost():
    found = webhook("issue_comment", action="deleted", issue=ISSUE | {"user": None}, comment=COMMENT | {"user": None})

    assert (found.item.author, found.text.author) == ("ghost", "ghost")


@given(st.lists(st.sampled_from(["\0", "\ud800", "\udfff ", "😀", "\\", "u0000", "ud800", '"', "é"])))
def test_only_what_a_database_would_refuse_is_replaced(pieces):
    written = "".join(pieces)
    raw = body(action="created", issue=ISSUE, comment=COMMENT | {"body": written})
    expected = written.encode("utf-16", "surrogatepass").decode("utf-16", "replace").replace("\0", "\ufffd")

    assert read_webhook("issue_comment", read_payload(raw)).text.body == expected


def test_a_push_lists_its_paths():
    assert webhook("push", **PUSH) == PushWebhook(
        repo=REPO, branch="release/1", actor="carol", tip="tip", paths=frozenset("abc")
    )
    assert webhook("push", **PUSH | {"deleted": True, "commits": []}).tip is None


@pytest.mark.parametrize(
    "fields",
    [
        {"forced": True},
        {"created": True},
        {"commits": []},
        {"commits": [COMMIT] * 20},
        {"commits": [{"added": ["a"]}]},
        {"commits": [COMMIT | {"added": [str(n) for n in range(3000)]}]},
    ],
)
def test_a_push_that_may_hide_paths_lists_none(fields):
    assert webhook("push", **PUSH | fields).paths is None


@pytest.mark.parametrize(
    ("event", "part"),
    [("label", RepoPart.LABELS), ("member", RepoPart.COLLABORATORS), ("team_add", RepoPart.COLLABORATORS)],
)
def test_a_change_to_the_repository(event, part):
    assert read_envelope(event, payload()) == Envelope(REPO, None, "", sender="carol")
    assert webhook(event) == RepoWebhook(repo=REPO, changed=part)
