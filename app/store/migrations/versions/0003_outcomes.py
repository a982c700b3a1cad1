"""The third format's tables. `migrations/format_2.py` then rebuilds the sessions' states."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    # The default is for the sessions so far.
    op.add_column("specs", sa.Column("format", sa.SmallInteger, nullable=False, server_default="2"))
    op.execute("UPDATE specs SET format = 1 WHERE default_policy = 'thompson'")
    op.drop_column("specs", "default_policy")
    for column in (
        sa.Column("by_eligible", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("parts", sa.Integer, nullable=False, server_default="0"),
        sa.Column("excluded", sa.Boolean, nullable=False, server_default=sa.false()),
    ):
        op.add_column("decisions", column)
    op.create_table(
        "study_changes",
        sa.Column(
            "key",
            sa.BigInteger().with_variant(sa.Integer, "sqlite"),
            primary_key=True,
            autoincrement=False,
        ),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("undone", sa.Boolean, nullable=False),
        sa.Column("revisions", sa.Text, nullable=False),
    )
