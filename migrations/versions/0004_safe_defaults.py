"""Adds GitHub's ids for repositories and accounts, and the records that the safe defaults need."""

import re

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    _extend_terraform()
    _recall_terraform_applies()
    _track_who_may_have_secrets()
    _extend_merge_candidates()
    _keep_reviewed_diffs()
    op.add_column("runs", sa.Column("covers", sa.JSON(), nullable=True))
    _remember_pushes_and_ticks()
    _add_account_ids()
    _identify_repositories()


def _identify_repositories() -> None:
    op.add_column("repos", sa.Column("github_id", sa.BigInteger(), nullable=True))
    op.add_column("repos", sa.Column("owner_id", sa.BigInteger(), nullable=True))
    op.add_column("repos", sa.Column("former_names", sa.Text(), server_default="[]", nullable=False))
    op.create_index("repos_by_id", "repos", ["github_id"], unique=True)


def _extend_terraform() -> None:
    op.add_column("terraform_surveys", sa.Column("version", sa.BigInteger(), server_default="0", nullable=False))
    op.add_column("terraform_projects", sa.Column("is_removed", sa.Boolean(), server_default="0", nullable=False))
    op.add_column("terraform_projects", sa.Column("applied_sha", sa.Text(), server_default="", nullable=False))
    op.add_column("terraform_projects", sa.Column("rules_json", sa.Text(), server_default="{}", nullable=False))
    op.add_column("terraform_projects", sa.Column("request_json", sa.Text(), server_default="", nullable=False))
    op.create_table(
        "terraform_applied",
        sa.Column("dir", sa.Text(), nullable=False),
        sa.Column("workspace", sa.Text(), nullable=False),
        sa.Column("is_retired", sa.Boolean(), nullable=False),
        sa.Column("repo", sa.Text(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("repo", "dir", "workspace", name="pk_terraform_applied"),
    )


def _recall_terraform_applies() -> None:
    """Fill in which projects have been applied, and in which pull requests, from the records of runs."""
    connection = op.get_bind()
    runs = sa.text(
        "SELECT repo, job, state, head_sha, request_url, "
        "(SELECT CAST(flags AS TEXT) FROM terraform_projects WHERE terraform_projects.run = runs.run) AS flags "
        "FROM runs WHERE kind = 'terraform' AND job LIKE 'terraform apply %' ORDER BY created_at"
    )
    mark = sa.text(
        "UPDATE terraform_projects SET applied_sha = :sha "
        "WHERE repo = :repo AND number = :number AND dir = :dir AND workspace = :workspace"
    )
    remember = sa.text(
        "INSERT INTO terraform_applied (repo, number, dir, workspace, is_retired) "
        "VALUES (:repo, :number, :dir, :workspace, :is_retired) "
        "ON CONFLICT (repo, dir, workspace) DO UPDATE SET number = excluded.number, is_retired = excluded.is_retired"
    )
    for run in connection.execute(runs).all():
        folder, _, workspace = run.job.removeprefix("terraform apply ").removesuffix(")").rpartition(" (")
        link = re.search(r"/(\d{1,10})(#|$)", run.request_url or "")
        project = {"repo": run.repo, "number": int(link[1]) if link else 0, "dir": folder, "workspace": workspace}
        connection.execute(mark, project | {"sha": run.head_sha})
        if run.state == "success":
            is_destroyed = run.flags == '["-destroy=true"]'
            connection.execute(remember, project | {"is_retired": is_destroyed})

    # An apply that is still queued has no run yet, and retention may have deleted the run of an old one.
    op.execute(
        "UPDATE terraform_projects SET applied_sha = head_sha "
        "WHERE stage IN ('applying', 'applied', 'apply failed', 'outcome unknown')"
    )
    op.execute(
        "INSERT INTO terraform_applied (repo, number, dir, workspace, is_retired) "
        "SELECT repo, number, dir, workspace, CAST(flags AS TEXT) = '[\"-destroy=true\"]' FROM terraform_projects "
        "WHERE stage = 'applied' ON CONFLICT DO NOTHING"
    )


def _track_who_may_have_secrets() -> None:
    op.create_table(
        "code_trust",
        sa.Column("head_sha", sa.Text(), nullable=False),
        sa.Column("pushers", sa.JSON(), nullable=False),
        sa.Column("vouched_by", sa.Text(), nullable=True),
        sa.Column("vouched_revision", sa.BigInteger(), nullable=True),
        sa.Column("repo", sa.Text(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("repo", "number", name="pk_code_trust"),
    )
    op.add_column("runs", sa.Column("has_secrets", sa.Boolean(), nullable=True))
    op.add_column("runs", sa.Column("in_repo", sa.Boolean(), nullable=True))


def _extend_merge_candidates() -> None:
    op.add_column("candidates", sa.Column("queued_at", sa.DateTime(), nullable=True))
    op.add_column("candidates", sa.Column("reviews", sa.Text(), nullable=True))


def _keep_reviewed_diffs() -> None:
    op.create_table(
        "reviewed_diffs",
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("head_sha", sa.Text(), nullable=False),
        sa.Column("data", sa.Text(), nullable=False),
        sa.Column("repo", sa.Text(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("repo", "number", "revision", name="pk_reviewed_diffs"),
    )


def _remember_pushes_and_ticks() -> None:
    op.create_table(
        "postsubmit_tips",
        sa.Column("tips", sa.JSON(), nullable=False),
        sa.Column("is_complete", sa.Boolean(), nullable=False),
        sa.Column("made_up", sa.JSON(), nullable=False),
        sa.Column("repo", sa.Text(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("repo", "number", name="pk_postsubmit_tips"),
    )
    op.create_table(
        "cron_ticks",
        sa.Column("served_until", sa.JSON(), nullable=False),
        sa.Column("repo", sa.Text(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("repo", "number", name="pk_cron_ticks"),
    )


def _add_account_ids() -> None:
    op.add_column("ledger", sa.Column("subject_id", sa.BigInteger(), nullable=True))
    op.add_column("ledger", sa.Column("actor_id", sa.BigInteger(), nullable=True))
    op.add_column("ledger", sa.Column("base_sha", sa.Text(), nullable=True))
    op.add_column("picks", sa.Column("requester_id", sa.BigInteger(), nullable=True))
    op.add_column("sessions", sa.Column("account_id", sa.BigInteger(), nullable=True))
    op.add_column("sessions", sa.Column("login_checked_at", sa.DateTime(), nullable=True))
