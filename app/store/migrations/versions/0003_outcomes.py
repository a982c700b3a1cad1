"""The third format's tables. `migrations/format_2.py` then rebuilds the sessions' states."""

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    """Only the states have changed."""
