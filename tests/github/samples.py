"""The least that GitHub could say about each thing, for tests to vary."""

CREATED = "2030-01-01T09:00:00Z"
UPDATED = "2030-01-02T09:00:00Z"

COMMENT = {
    "id": 11,
    "user": {"login": "Bob"},
    "body": "/lgtm",
    "html_url": "https://github.example/comment",
    "created_at": CREATED,
    "updated_at": CREATED,
}
REVIEW = {
    "id": 12,
    "user": {"login": "Bob"},
    "body": None,
    "html_url": "https://github.example/review",
    "state": "approved",
    "commit_id": "head",
    "submitted_at": CREATED,
}
ISSUE = {
    "number": 5,
    "user": {"login": "Alice"},
    "title": "Fix it",
    "body": "/kind bug",
    "state": "open",
    "html_url": "https://github.example/item",
    "created_at": CREATED,
    "updated_at": UPDATED,
}
PULL = ISSUE | {
    "head": {"sha": "head", "ref": "fix", "repo": None},
    "base": {"ref": "main"},
    "merge_commit_sha": "merge",
}
