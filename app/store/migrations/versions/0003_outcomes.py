"""Change the tables to storage format 3. `migrations/format_2.py` then rebuilds the sessions."""

import json
from collections import defaultdict

import numpy as np
import sqlalchemy as sa
from alembic import op

from bandit.packing import pack, unpack, unpack_array

revision = "0003"
down_revision = "0002"

_KEY = sa.BigInteger().with_variant(sa.Integer, "sqlite")
_PAGED = 2  # format 2's extension type for a part of a state that was kept in `pages`


def upgrade() -> None:
    # The default is for the sessions so far.
    op.add_column("specs", sa.Column("format", sa.SmallInteger, nullable=False, server_default="2"))
    op.execute("UPDATE specs SET format = 1 WHERE default_policy = 'thompson'")
    op.drop_column("specs", "default_policy")
    for column in (
        sa.Column("by_eligible", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("parts", sa.Integer, nullable=False, server_default="0"),
        sa.Column("excluded", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("offer", sa.LargeBinary),
    ):
        op.add_column("decisions", column)
    op.create_table(
        "study_changes",
        sa.Column("key", _KEY, primary_key=True, autoincrement=False),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("undone", sa.Boolean, nullable=False),
        sa.Column("revisions", sa.Text, nullable=False),
    )
    op.create_table(
        "states",
        sa.Column("key", _KEY, primary_key=True, autoincrement=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    connection = op.get_bind()
    if connection.dialect.name != "sqlite":  # floats hardly compress
        op.execute("ALTER TABLE states ALTER COLUMN content SET STORAGE EXTERNAL")
    for session_id in connection.scalars(
        sa.text("SELECT id FROM sessions WHERE name IS NOT NULL")
    ).all():
        _join_pages(connection, session_id)
    op.drop_table("pages")
    _put_units_names_first(connection)
    _cap_shares(connection)


def _join_pages(connection: sa.Connection, session_id: int) -> None:
    """Move a session's large arrays from the `pages` table back into its state."""
    query = sa.text("SELECT * FROM pages WHERE key >= :low AND key < :high ORDER BY key")
    keys = {"low": session_id.to_bytes(4), "high": (session_id + 1).to_bytes(4)}
    pieces = defaultdict(list)
    for key, content in connection.execute(query, keys):
        pieces[key[4:].decode().rpartition("#")[0]].append(content)
    if not pieces:
        return

    def fill_in(code: int, content: bytes) -> object:
        if code != _PAGED:
            return unpack_array(code, content)
        path, dtype, shape = unpack(content)
        joined = b"".join(pieces[path])
        return joined if dtype is None else np.frombuffer(joined, dtype).reshape(shape)

    row = {"id": session_id}
    state = connection.scalar(sa.text("SELECT state FROM sessions WHERE id = :id"), row)
    change = sa.text("UPDATE sessions SET state = :state WHERE id = :id")
    connection.execute(change, {**row, "state": pack(unpack(state, fill_in))})


def _put_units_names_first(connection: sa.Connection) -> None:
    """Reorder each unit's key from (session, name) to (name, session)."""
    end = "x'ff'" if connection.dialect.name == "sqlite" else "decode('ff', 'hex')"
    key = f"substr(unit, 5) || {end} || substr(unit, 1, 4)"
    if connection.dialect.name == "sqlite":
        key = f"CAST({key} AS BLOB)"
    has_unit = sa.text("unit IS NOT NULL")
    op.drop_index("ix_decisions_unit", "decisions")
    op.execute(f"UPDATE decisions SET unit = {key} WHERE unit IS NOT NULL")
    op.create_index(
        "ix_decisions_unit", "decisions", ["unit"], sqlite_where=has_unit, postgresql_where=has_unit
    )


def _cap_shares(connection: sa.Connection) -> None:
    """Cap at 1 the `max` of each stored study constraint that limits a share of the runs.

    A larger value had the same effect as 1, and format 3 refuses it.
    """
    change = sa.text("UPDATE studies SET plan = :plan WHERE id = :id")
    for study_id, text in connection.execute(sa.text("SELECT id, plan FROM studies")).all():
        plan = json.loads(text)
        shares = [
            each for each in plan["fields"].get("constraints", ()) if each.get("where") is not None
        ]
        if above := [each for each in shares if (each.get("max") or 0) > 1]:
            for limit in above:
                limit["max"] = 1.0
            connection.execute(change, {"id": study_id, "plan": json.dumps(plan)})
