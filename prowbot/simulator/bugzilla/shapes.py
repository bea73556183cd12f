"""Bugs and comments as each flavour shows them."""

from prowbot.simulator.bugzilla.records import NO_RELEASE, Bug, Comment, Json

GITHUB_TRACKER_ID = 131

# The fields that have one name and one form everywhere.
TEXT_FIELDS = ("summary", "severity", "priority", "product", "op_sys", "platform", "whiteboard", "assigned_to")
LIST_FIELDS = ("alias", "cc", "keywords", "groups", "flags")

_RED_HAT_EXTRAS = ("external_bugs", "flags", "sub_components")


def bug_shape(bug: Bug, include: set[str], is_red_hat: bool, signed_in: bool) -> Json:
    names = ("id", "status", "resolution", "is_open", "depends_on", "blocks", *TEXT_FIELDS, *LIST_FIELDS)
    shape = {name: getattr(bug, name) for name in names} | (_red_hat(bug) if is_red_hat else _stock(bug))

    shape["qa_contact"] = bug.qa_email if signed_in else bug.qa_email.partition("@")[0]
    if bug.qa_email:
        shape["qa_contact_detail"] = {"email": shape["qa_contact"], "name": shape["qa_contact"]}

    if not include or "_default" in include:
        include = include | set(shape).difference(_RED_HAT_EXTRAS if is_red_hat else ())
    return {name: value for name, value in shape.items() if name in include or "_all" in include}


def comment_shape(bug: Bug, count: int, comment: Comment) -> Json:
    return {
        "bug_id": bug.id,
        "count": count,
        "text": comment.text,
        "is_private": comment.is_private,
        "creator": comment.creator,
        "creation_time": f"{comment.created_at:%Y-%m-%dT%H:%M:%SZ}",
    }


def _stock(bug: Bug) -> Json:
    return {
        "component": bug.component,
        "version": bug.version,
        "target_milestone": bug.target_release or NO_RELEASE,
        "see_also": [str(link) for link in bug.addresses],
    }


def _red_hat(bug: Bug) -> Json:
    return {
        "component": [bug.component],
        "sub_components": {bug.component: [bug.sub_component]} if bug.sub_component else {},
        "version": [bug.version],
        "target_release": [bug.target_release or NO_RELEASE],
        "target_milestone": "rc",  # a phase of a release, which must never be taken for the release
        "see_also": [],
        "external_bugs": [
            {
                "bug_id": bug.id,
                "ext_bz_bug_id": link.path,
                "type": {"id": GITHUB_TRACKER_ID if link.site == "https://github.com/" else 1, "url": link.site},
            }
            for link in bug.addresses
        ],
    }
