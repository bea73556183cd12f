"""What the dashboard, shadow mode, merging and Terraform keep."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "admin_links",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("digest", name="pk_admin_links"),
    )
    op.create_table(
        "candidates",
        sa.Column("base_ref", sa.Text(), nullable=False),
        sa.Column("head_sha", sa.Text(), nullable=False),
        sa.Column("head_seen_at", sa.DateTime(), nullable=False),
        sa.Column("place", sa.String(40), nullable=False),
        sa.Column("priority", sa.BigInteger(), nullable=False),
        sa.Column("is_clear", sa.Boolean(), nullable=False),
        sa.Column("is_testing", sa.Boolean(), nullable=False),
        sa.Column("is_trusted", sa.Boolean(), nullable=False),
        sa.Column("ended_runs", sa.BigInteger(), nullable=False),
        sa.Column("serial", sa.BigInteger(), nullable=False),
        sa.Column("parked_why", sa.Text(), nullable=True),
        sa.Column("parked_remedy", sa.Text(), nullable=False),
        sa.Column("parked_until", sa.DateTime(), nullable=True),
        sa.Column("shown", sa.Text(), nullable=False),
        sa.Column("config_version", sa.Text(), nullable=False),
        sa.Column("repo", sa.Text(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("repo", "number", name="pk_candidates"),
    )
    op.create_index("candidates_by_parking", "candidates", ["parked_until"])
    op.create_index("candidates_by_pool", "candidates", ["place", "repo", "base_ref"])
    op.create_table(
        "checks",
        sa.Column("repo", sa.Text(), nullable=False),
        sa.Column("sha", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("serial", sa.BigInteger(), nullable=False),
        sa.Column("heard_at", sa.DateTime(), nullable=False),
        sa.Column("data", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("repo", "sha", "key", name="pk_checks"),
    )
    op.create_index("checks_by_age", "checks", ["heard_at"])
    op.create_table(
        "merge_history",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("branch", sa.Text(), nullable=False),
        sa.Column("at", sa.DateTime(), nullable=False),
        sa.Column("deed", sa.String(40), nullable=False),
        sa.Column("pulls", sa.JSON(), nullable=False),
        sa.Column("runs", sa.JSON(), nullable=False),
        sa.Column("detail", sa.Text(), nullable=False),
        sa.Column("repo", sa.Text(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_merge_history"),
    )
    op.create_index("merge_history_by_pool", "merge_history", ["repo", "branch", "id"])
    op.create_table(
        "merge_pauses",
        sa.Column("repo", sa.Text(), nullable=False),
        sa.Column("branch", sa.Text(), nullable=False),
        sa.Column("by", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("repo", "branch", name="pk_merge_pauses"),
    )
    op.create_table(
        "merge_pools",
        sa.Column("branch", sa.Text(), nullable=False),
        sa.Column("is_busy", sa.Boolean(), nullable=False),
        sa.Column("data", sa.Text(), nullable=False),
        sa.Column("repo", sa.Text(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("repo", "number", "branch", name="pk_merge_pools"),
    )
    op.create_table(
        "merge_turns",
        sa.Column("ticket", sa.Text(), nullable=False),
        sa.Column("stage", sa.String(40), nullable=False),
        sa.Column("merge_sha", sa.Text(), nullable=True),
        sa.Column("refusal", sa.Text(), nullable=True),
        sa.Column("repo", sa.Text(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("repo", "number", name="pk_merge_turns"),
    )
    op.create_table(
        "repos",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("private", sa.Boolean(), nullable=False),
        sa.Column("checked_at", sa.DateTime(), nullable=True),
        sa.PrimaryKeyConstraint("name", name="pk_repos"),
    )
    op.create_table(
        "resync_cursors",
        sa.Column("since", sa.DateTime(), nullable=False),
        sa.Column("swept_at", sa.DateTime(), nullable=False),
        sa.Column("tips", sa.JSON(), nullable=False),
        sa.Column("waiting", sa.Text(), nullable=False),
        sa.Column("listed_for", sa.Text(), nullable=False),
        sa.Column("repo", sa.Text(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("repo", "number", name="pk_resync_cursors"),
    )
    op.create_table(
        "resync_hooks",
        sa.Column("since", sa.DateTime(), nullable=False),
        sa.Column("fetched", sa.JSON(), nullable=False),
        sa.Column("repo", sa.Text(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("repo", "number", name="pk_resync_hooks"),
    )
    op.create_table(
        "secrets",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_secrets"),
    )
    op.create_table(
        "served",
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("since", sa.DateTime(), nullable=True),
        sa.PrimaryKeyConstraint("scope", name="pk_served"),
    )
    op.create_table(
        "sessions",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("login", sa.Text(), nullable=True),
        sa.Column("csrf", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("digest", name="pk_sessions"),
    )
    op.create_table(
        "shadow_labels",
        sa.Column("repo", sa.Text(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("ours", sa.Boolean(), nullable=False),
        sa.Column("theirs", sa.Boolean(), nullable=False),
        sa.Column("differs", sa.Boolean(), nullable=False),
        sa.Column("decided", sa.Boolean(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("since", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("repo", "number", "label", name="pk_shadow_labels"),
    )
    op.create_index("shadow_labels_by_age", "shadow_labels", ["since"])
    op.create_index("shadow_labels_by_repo", "shadow_labels", ["repo", "since"])
    op.create_index("shadow_labels_disputed", "shadow_labels", ["differs", "since"])
    op.create_table(
        "standings",
        sa.Column("state", sa.String(40), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("updated_at", sa.DateTime(), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("tags", sa.Text(), nullable=False),
        sa.Column("labels", sa.JSON(), nullable=False),
        sa.Column("blockers", sa.Text(), nullable=False),
        sa.Column("repo", sa.Text(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("repo", "number", name="pk_standings"),
    )
    op.create_index("standings_by_age", "standings", ["updated_at"])
    op.create_index("standings_by_author", "standings", ["author", "updated_at"])
    op.create_index("standings_by_repo", "standings", ["repo", "state", "updated_at"])
    op.create_index("standings_by_state", "standings", ["state", "updated_at"])
    op.create_index(
        "standings_searched",
        "standings",
        ["updated_at", "number", "repo", "title", "tags"],
        postgresql_where=sa.text("false"),
    )
    op.create_table(
        "terraform_locks",
        sa.Column("repo", sa.Text(), nullable=False),
        sa.Column("dir", sa.Text(), nullable=False),
        sa.Column("workspace", sa.Text(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("claim", sa.Text(), nullable=False),
        sa.Column("since", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("repo", "dir", "workspace", name="pk_terraform_locks"),
    )
    op.create_table(
        "terraform_plans",
        sa.Column("run", sa.Text(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.Column("lock_file", sa.LargeBinary(), nullable=False),
        sa.Column("repo", sa.Text(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("repo", "number", "run", name="pk_terraform_plans"),
    )
    op.create_table(
        "terraform_projects",
        sa.Column("dir", sa.Text(), nullable=False),
        sa.Column("workspace", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("stage", sa.String(40), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("claim", sa.Text(), nullable=False),
        sa.Column("claimed_at", sa.DateTime(), nullable=True),
        sa.Column("has_lock", sa.Boolean(), nullable=False),
        sa.Column("behind", sa.BigInteger(), nullable=True),
        sa.Column("deleted", sa.Text(), nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("vouched_by", sa.Text(), nullable=False),
        sa.Column("flags", sa.JSON(), nullable=False),
        sa.Column("head_sha", sa.Text(), nullable=False),
        sa.Column("base_sha", sa.Text(), nullable=False),
        sa.Column("plan", sa.Text(), nullable=False),
        sa.Column("planned_at", sa.DateTime(), nullable=True),
        sa.Column("applied_by", sa.Text(), nullable=False),
        sa.Column("run", sa.Text(), nullable=False),
        sa.Column("has_log", sa.Boolean(), nullable=False),
        sa.Column("output", sa.Text(), nullable=False),
        sa.Column("repo", sa.Text(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("repo", "number", "dir", "workspace", name="pk_terraform_projects"),
    )
    op.create_index("terraform_projects_by_claim", "terraform_projects", ["claim"])
    op.create_table(
        "terraform_surveys",
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("is_done", sa.Boolean(), nullable=False),
        sa.Column("obstacle", sa.Text(), nullable=False),
        sa.Column("deleted", sa.JSON(), nullable=False),
        sa.Column("statuses", sa.JSON(), nullable=False),
        sa.Column("repo", sa.Text(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("repo", "number", name="pk_terraform_surveys"),
    )
    op.create_table(
        "triage_outlooks",
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("is_pull", sa.Boolean(), nullable=False),
        sa.Column("stage", sa.String(40), nullable=False),
        sa.Column("next_stage", sa.String(40), nullable=True),
        sa.Column("due", sa.DateTime(), nullable=True),
        sa.Column("repo", sa.Text(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("repo", "number", name="pk_triage_outlooks"),
    )
    op.create_index("triage_outlooks_by_due", "triage_outlooks", ["due", "repo", "number"])
    op.create_index("triage_outlooks_by_repo", "triage_outlooks", ["repo", "due", "number"])
    op.create_index("triage_outlooks_by_stage", "triage_outlooks", ["stage", "due", "repo", "number"])
    op.create_table(
        "triage_sweeps",
        sa.Column("repo", sa.Text(), nullable=False),
        sa.Column("at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("repo", name="pk_triage_sweeps"),
    )
    op.create_index("audit_by_actor", "audit", ["actor", "id"])
    op.add_column("bug_cases", sa.Column("condition", sa.Text(), nullable=True))
    op.create_index(
        "bug_cases_by_age", "bug_cases", ["state", "changed_at", "number", "repo", "condition", "standing", "bug"]
    )
    op.create_index("deliveries_by_item", "deliveries", ["repo", "number"])
    op.create_index("deliveries_listed", "deliveries", ["received_at", "id", "repo", "number", "event", "action"])
    op.create_index(
        "outbox_statuses_by_age",
        "outbox",
        ["applied_at"],
        sqlite_where=sa.text("substr(target, 1, 7) = 'status:'"),
        postgresql_where=sa.text("substr(target, 1, 7) = 'status:'"),
    )
    op.create_index("picks_by_age", "picks", ["decided_at"])
    op.create_index("picks_by_branch_and_age", "picks", ["branch", "decided_at"])
    op.create_index("picks_by_repo_and_age", "picks", ["repo", "decided_at"])
    op.create_index("picks_by_stage_and_age", "picks", ["stage", "decided_at"])
    op.add_column("runs", sa.Column("hidden", sa.Boolean(), nullable=True))
    op.add_column("runs", sa.Column("extra_repos", sa.Text(), nullable=True))
    op.add_column("runs", sa.Column("is_tag", sa.Boolean(), nullable=True))
    op.create_index("runs_by_extra_repos", "runs", ["extra_repos"])
    op.create_index("runs_by_time", "runs", ["created_at"])
    op.create_index("runs_of_base_ref", "runs", ["base_ref", "created_at"])
    op.create_index("runs_of_job", "runs", ["job", "created_at"])
    op.create_index("runs_of_kind", "runs", ["kind", "created_at"])
    op.create_index("runs_of_number", "runs", ["number", "created_at"])
    op.create_index("runs_of_repo", "runs", ["repo", "created_at"])
    op.create_index("runs_of_state", "runs", ["state", "created_at"])
    op.add_column("tasks", sa.Column("tenant", sa.Text(), server_default="", nullable=False))
    op.add_column("tasks", sa.Column("delivery", sa.Text(), nullable=True))
    op.add_column("tasks", sa.Column("crashes", sa.BigInteger(), server_default="0", nullable=False))
    op.add_column("timers", sa.Column("delivery", sa.Text(), nullable=True))
