"""Change the tables to storage format 2. `migrations/format_1.py` then rebuilds the sessions."""

import hashlib

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_ROWS_AT_ONCE = 5000


def upgrade() -> None:
    _add_studies()
    _reshape_sessions()
    _hash_receipts()


def _add_studies() -> None:
    op.create_table(
        "studies",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, nullable=False, unique=True),
        sa.Column("created", sa.Double, nullable=False),
        sa.Column("fingerprint", sa.LargeBinary, nullable=False),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("runs", sa.Integer, nullable=False),
        sa.Column("measured", sa.Integer, nullable=False),
        sa.Column("plan", sa.Text, nullable=False),
        sa.Column("pool", sa.Text),
        sqlite_autoincrement=True,
    )
    key = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    op.create_table(
        "study_runs",
        sa.Column("key", key, primary_key=True, autoincrement=False),
        sa.Column("run", sa.Text, nullable=False),
    )


def _hash_receipts() -> None:
    """Replace each observation's id by its hash in `receipts`, as an id may name a unit."""
    op.rename_table("receipts", "plain_receipts")
    plain = sa.table(
        "plain_receipts", sa.column("key"), sa.column("fingerprint"), sa.column("number")
    )
    hashed = op.create_table(
        "receipts",
        sa.Column("key", sa.LargeBinary),
        sa.Column("fingerprint", sa.LargeBinary, nullable=False),
        sa.Column("number", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("key", name="hashed_receipts_pkey"),
        sqlite_with_rowid=False,
    )
    connection, last = op.get_bind(), b""
    page = sa.select(plain).order_by(plain.c.key).limit(_ROWS_AT_ONCE)
    while rows := connection.execute(page.where(plain.c.key > last)).mappings().all():
        last = rows[-1]["key"]
        digests = (hashlib.blake2b(row["key"][4:], digest_size=12).hexdigest() for row in rows)
        connection.execute(
            hashed.insert(),
            [
                {**row, "key": row["key"][:4] + digest.encode()}
                for row, digest in zip(rows, digests, strict=True)
            ],
        )
    op.drop_table("plain_receipts")


def _reshape_sessions() -> None:
    op.create_table(
        "pages",
        sa.Column("key", sa.LargeBinary, primary_key=True),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    if op.get_bind().dialect.name == "postgresql":
        op.execute("ALTER TABLE pages ALTER COLUMN content SET STORAGE PLAIN")
    op.add_column("sessions", sa.Column("size", sa.BigInteger, nullable=False, server_default="0"))
    # The default is for the sessions so far, and those that an old server makes until it stops.
    op.add_column(
        "specs", sa.Column("default_policy", sa.Text, nullable=False, server_default="thompson")
    )
    for column in (
        sa.Column("offered", sa.LargeBinary),
        sa.Column("mark", sa.Integer, nullable=False, server_default="0"),
        sa.Column("concluded", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("previous", sa.BigInteger),
        sa.Column("inherited", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("reopened", sa.Double),
        sa.Column("visitor", sa.LargeBinary),
        sa.Column("metrics", sa.LargeBinary),
    ):
        op.add_column("decisions", column)
    # A ticket was the decision's serial number, above 16 bits of its policy's mark.
    op.execute("UPDATE decisions SET mark = ticket & 65535 WHERE ticket & 65535 <> 0")
    op.drop_column("decisions", "ticket")
    op.execute(
        """
        UPDATE decisions SET previous = moved.previous & ((CAST(1 AS BIGINT) << 40) - 1)
        FROM (
            SELECT key, lag(key) OVER (PARTITION BY unit ORDER BY key) AS previous FROM decisions
            WHERE unit IN (
                SELECT unit FROM decisions WHERE unit IS NOT NULL GROUP BY unit HAVING count(*) > 1
            )
        ) AS moved
        WHERE decisions.key = moved.key AND moved.previous IS NOT NULL
        """
    )
