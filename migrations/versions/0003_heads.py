"""Finds a pull request by its head, and keeps whose turn a timer's task takes."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_index("items_by_head", "items", ["repo", "state", "head_sha"])
    op.add_column("timers", sa.Column("tenant", sa.Text(), server_default="", nullable=False))
