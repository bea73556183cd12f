"""Replaces the Python class names in stored JSON with explicit tags, and renames `items.belief`."""

import json
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

TAGS = {
    "DeleteBranch": "branchcleaner.delete_branch",
    "FinishBug": "bugzilla.advance_merged_bug",
    "BugCloned": "bugzilla.bug_cloned",
    "BugHandled": "bugzilla.bug_handled",
    "BugRechecked": "bugzilla.bug_rechecked",
    "CloneBug": "bugzilla.clone_bug",
    "ReleaseBug": "bugzilla.release_bug",
    "SweepBugs": "bugzilla.sweep_bugs",
    "ValidateBug": "bugzilla.validate_bug",
    "PickWasReviewed": "cherry-pick-approved.pick_was_reviewed",
    "BackportChanged": "cherrypicker.backport_changed",
    "BackportOpened": "cherrypicker.backport_opened",
    "EndWasMissed": "cherrypicker.close_missed",
    "FindMissedEnds": "cherrypicker.find_missed_closes",
    "MakePick": "cherrypicker.make_pick",
    "PickSteered": "cherrypicker.pick_action_requested",
    "PickProgressed": "cherrypicker.pick_progressed",
    "TryPick": "cherrypicker.try_pick",
    "ClaHeadRecorded": "cla.cla_head_recorded",
    "Adoption": "engine.adoption",
    "BaseRewritten": "engine.base_rewritten",
    "CommandLine": "engine.command_line",
    "Flush": "engine.flush_outbox",
    "Forward": "engine.forward_webhook",
    "Delivered": "engine.handle_webhook",
    "HeadsChanged": "engine.heads_changed",
    "Prune": "engine.prune",
    "LookAgain": "engine.reconcile",
    "Missed": "engine.replay_webhook",
    "ResendStatus": "engine.resend_status",
    "ErrandTrouble": "engine.task_failed",
    "CheckChanged": "event.check_changed",
    "Closed": "event.closed",
    "Drafted": "event.drafted",
    "IssueRemoved": "event.issue_removed",
    "LabelAdded": "event.label_added",
    "LabelLeftByLiveBot": "event.label_left_by_live_bot",
    "LabeledByHand": "event.labeled_by_hand",
    "Merged": "event.merged",
    "Opened": "event.opened",
    "Remarked": "event.plain_comment",
    "Pushed": "event.pushed",
    "ReadyForReview": "event.ready_for_review",
    "Reopened": "event.reopened",
    "Retargeted": "event.retargeted",
    "ReviewDismissed": "event.review_dismissed",
    "Reviewed": "event.reviewed",
    "StatusSet": "event.status_set",
    "TextChanged": "event.text_changed",
    "WorkflowEnded": "event.workflow_ended",
    "FilesListed": "files.files_listed",
    "ListFiles": "files.list_files",
    "FailRun": "jobs.fail_run",
    "RecordProgress": "jobs.record_progress",
    "ReleaseRun": "jobs.release_run",
    "RunLocally": "jobs.run_locally",
    "RunOnKubernetes": "jobs.run_on_kubernetes",
    "RunProgressed": "jobs.run_progressed",
    "AwaitTurn": "jobs.wait_for_slot",
    "FindBacklogs": "lifecycle.find_backlogs",
    "Overdue": "lifecycle.overdue",
    "SweepBacklog": "lifecycle.sweep_backlog",
    "MergeTried": "needs-rebase.merge_tried",
    "TryAllBranches": "needs-rebase.try_all_branches",
    "TryMerges": "needs-rebase.try_merges",
    "ReadOwnersAhead": "owners.prefetch_owners",
    "CheckCopies": "redaction.check_copies",
    "Redact": "redaction.redact",
    "Redacted": "redaction.redacted",
    "Meet": "resync.adopt_item",
    "ApplyNewConfig": "resync.apply_new_config",
    "Compare": "resync.compare_item",
    "RecoverDeliveries": "resync.recover_deliveries",
    "RecoverHook": "resync.recover_hook",
    "Visit": "resync.resync_item",
    "RunRules": "resync.run_rules",
    "BeginResync": "resync.start_resync",
    "SweepRepo": "resync.sweep_repo",
    "SweepRepos": "resync.sweep_repos",
    "PruneOutput": "retention.prune_output",
    "BaseChecked": "terraform.base_checked",
    "CheckBase": "terraform.check_base",
    "FindProjects": "terraform.find_projects",
    "LockReleased": "terraform.lock_released",
    "LocksChanged": "terraform.locks_changed",
    "ProjectsFound": "terraform.projects_found",
    "LocksDoubted": "terraform.recheck_locks",
    "RunApply": "terraform.run_apply",
    "RunPlan": "terraform.run_plan",
    "SettleLocks": "terraform.settle_locks",
    "SweepLocks": "terraform.sweep_locks",
    "TerraformEnded": "terraform.terraform_ended",
    "TerraformBegan": "terraform.terraform_started",
    "TendPool": "tide.advance_pool",
    "CheckHalts": "tide.check_halts",
    "BrokeBatch": "tide.failed_in_batch",
    "MergeEnded": "tide.merge_ended",
    "MergeNow": "tide.merge_permitted",
    "MergePull": "tide.merge_pull",
    "Reconsider": "tide.recheck_blockers",
    "RereadBug": "tide.reread_bug",
    "RetestOnBase": "tide.retest_on_base",
    "Park": "tide.set_aside",
    "SweepPools": "tide.sweep_pools",
    "FindMissedPushes": "trigger.find_missed_pushes",
    "ForgetRemovedJobs": "trigger.forget_removed_jobs",
    "ListRequiredJobs": "trigger.list_required_jobs",
    "PreparePostsubmits": "trigger.prepare_postsubmits",
    "PrepareRuns": "trigger.prepare_runs",
    "RequiredJobsListed": "trigger.required_jobs_listed",
    "RerunPeriodic": "trigger.rerun_periodic",
    "RerunPostsubmit": "trigger.rerun_postsubmit",
    "RerunAsked": "trigger.rerun_requested",
    "RunsPrepared": "trigger.runs_prepared",
    "StartPeriodics": "trigger.start_periodics",
    "PassCheckRun": "write.pass_check_run",
    "PostReply": "write.post_reply",
    "React": "write.react",
    "RedactReply": "write.redact_reply",
    "SetAssignee": "write.set_assignee",
    "SetComment": "write.set_comment",
    "SetDescription": "write.set_description",
    "SetLabel": "write.set_label",
    "SetMilestone": "write.set_milestone",
    "SetOpen": "write.set_open",
    "SetReviewer": "write.set_reviewer",
    "SetStatus": "write.set_status",
    "SetTitle": "write.set_title",
}

# The fields that get a new name, by the old name of their class. A dot leads into a nested object.
FIELDS = {
    "Compare": {"visit": "task"},
    "ErrandTrouble": {"errand": "task"},
    "FindProjects": {"wish": "args"},
    "LookAgain": {"news": "event"},
    "MergeEnded": {"ticket": "permit_id"},
    "MergeNow": {"ticket": "permit_id"},
    "MergePull": {"ticket": "permit_id"},
    "Missed": {"notice": "webhook"},
    "PickSteered": {"order": "action"},
    "PrepareRuns": {"wish": "job_filter"},
    "ProjectsFound": {"request.wish": "args", "meant": "requested"},
    "RereadBug": {"ticket.ticket": "permit_id", "ticket": "permit"},
    "RunsPrepared": {"request.wish": "job_filter"},
    "TerraformEnded": {"digest": "summary"},
}

TAGGED_FIELDS = ("errand", "news", "work")
ROWS_AT_ONCE = 500


def upgrade() -> None:
    op.execute("ALTER TABLE items RENAME COLUMN belief TO state_json")
    _rewrite("items", "state_json", ("repo", "number"), _convert_item_state)
    _rewrite("tasks", "payload", ("id",), _convert)
    _rewrite("dead_letters", "payload", ("id",), _convert)
    _rewrite("timers", "payload", ("name",), _convert)
    _rewrite("outbox", "write", ("repo", "number", "target"), _convert)

    rename = sa.text("UPDATE timers SET name = :new WHERE name = :old")
    for suffix in ("", " at the start"):
        op.get_bind().execute(rename, [{"old": old + suffix, "new": new + suffix} for old, new in TAGS.items()])


def _rewrite(name: str, column: str, key: tuple[str, ...], convert: Callable[[Any], None]) -> None:
    """Convert one column of a table. A value that the last revision could not read either is left as it is."""
    connection = op.get_bind()
    table = sa.table(name, *map(sa.column, (column, *key)))
    key_columns = [table.c[part] for part in key]
    first_page = sa.select(table).order_by(*key_columns).limit(ROWS_AT_ONCE)
    update = table.update().where(*(part == sa.bindparam(f"old_{part.name}") for part in key_columns))

    page = first_page
    while rows := connection.execute(page).all():
        changes = []
        for stored, *values in rows:
            try:
                data = json.loads(stored)
                convert(data)
            except (AttributeError, LookupError, TypeError, ValueError):
                continue
            converted = json.dumps(data, separators=(",", ":"), ensure_ascii=False)
            changes.append({column: converted} | {f"old_{part}": each for part, each in zip(key, values, strict=True)})
        if changes:
            connection.execute(update, changes)
        page = first_page.where(sa.tuple_(*key_columns) > tuple(rows[-1][1:]))


def _convert_item_state(state: Any) -> None:
    state["retries"] = state.pop("stalls", {})
    for retry in state["retries"].values():
        _convert_steps(retry)


def _convert_steps(holder: Any) -> None:
    for step in holder.get("steps", ()):
        _convert(step["trigger"])


def _convert(data: Any) -> None:
    """Convert a tagged object and those within it. Any other "type", such as one in a pod's spec, is users' data."""
    old_name = data["type"]
    data["type"] = TAGS[old_name]
    _convert_steps(data)
    for field in TAGGED_FIELDS:
        if data.get(field):
            _convert(data[field])
    for path, new_name in FIELDS.get(old_name, {}).items():
        _rename_field(data, path, new_name)


def _rename_field(data: Any, path: str, new_name: str) -> None:
    first, _, rest = path.partition(".")
    if rest:
        _rename_field(data.get(first) or {}, rest, new_name)
    elif first in data:
        fields = {new_name if name == first else name: value for name, value in data.items()}
        data.clear()
        data.update(fields)  # in the same order, because equal tasks are found by comparing their text
