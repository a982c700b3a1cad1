"""Create the tables of storage format 1."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    key = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    op.create_table(
        "sessions",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, unique=True),
        sa.Column("created", sa.Double, nullable=False),
        sa.Column("policy", sa.Text, nullable=False),
        sa.Column("decisions", sa.BigInteger, nullable=False),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("due", sa.Double, index=True),
        sa.Column("state", sa.LargeBinary, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "specs",
        sa.Column("session", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("spec", sa.Text, nullable=False),
    )
    op.create_table(
        "decisions",
        sa.Column("key", key, primary_key=True, autoincrement=False),
        sa.Column("token", sa.BigInteger, nullable=False),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("unit", sa.LargeBinary),
        sa.Column("arm", sa.Integer, nullable=False),
        sa.Column("probability", sa.Double, nullable=False),
        sa.Column("even_share", sa.Double, nullable=False),
        sa.Column("propensities", sa.LargeBinary),
        sa.Column("context", sa.LargeBinary),
        sa.Column("ticket", sa.BigInteger, nullable=False),
        sa.Column("answer", sa.SmallInteger, nullable=False),
        sa.Column("reward", sa.Double),
    )
    has_unit = sa.text("unit IS NOT NULL")
    op.create_index(
        "ix_decisions_unit", "decisions", ["unit"], sqlite_where=has_unit, postgresql_where=has_unit
    )
    op.create_table(
        "receipts",
        sa.Column("key", sa.LargeBinary, primary_key=True),
        sa.Column("fingerprint", sa.LargeBinary, nullable=False),
        sa.Column("number", sa.BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "snapshots",
        sa.Column("key", key, primary_key=True, autoincrement=False),
        sa.Column("snapshot", sa.LargeBinary, nullable=False),
    )
    if op.get_bind().dialect.name == "postgresql":
        # The state is rewritten with every commit, and floats hardly compress.
        op.execute("ALTER TABLE sessions ALTER COLUMN state SET STORAGE EXTERNAL")
