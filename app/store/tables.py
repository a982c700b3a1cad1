"""The database's tables, and the encoding of their keys. `migrations/` creates the tables.

Every lookup in a large table goes by one column that holds the session and the key together: with
two columns, PostgreSQL picks the wrong index for a session newer than its statistics.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    SmallInteger,
    Table,
    Text,
    text,
)

metadata = MetaData()

# In SQLite only INTEGER makes a key the row's own address, and it has 64 bits there.
_Key = BigInteger().with_variant(Integer, "sqlite")
NUMBER_BITS = 40

sessions = Table(
    "sessions",
    metadata,
    Column("id", Integer, primary_key=True),
    # NULL once deleted, until its log has been cleared away.
    Column("name", Text, unique=True),
    Column("created", Double, nullable=False),
    Column("policy", Text, nullable=False),
    Column("decisions", BigInteger, nullable=False),
    # Random, and new with each change: a copy in memory is current only if it has the same one.
    Column("revision", BigInteger, nullable=False),
    # When the session next has work to do without any request.
    Column("due", Double, index=True),
    # A `state.StateHeader`.
    Column("state", LargeBinary, nullable=False),
    # The bytes of its body and its saved record, which tell the writer how much work it is.
    Column("size", BigInteger, nullable=False, server_default="0"),
    sqlite_autoincrement=True,
)

# Apart from the state, so that a large pool is written once.
specs = Table(
    "specs",
    metadata,
    Column("session", Integer, primary_key=True, autoincrement=False),
    Column("spec", Text, nullable=False),
    # The storage format when the session was created, whose defaults apply to a repeated PUT.
    Column("format", SmallInteger, nullable=False),
)

# By session and number: at 0 the saved record, and after it the journal up to its tail.
states = Table(
    "states",
    metadata,
    Column("key", _Key, primary_key=True, autoincrement=False),
    Column("content", LargeBinary, nullable=False),
)

decisions = Table(
    "decisions",
    metadata,
    Column("key", _Key, primary_key=True, autoincrement=False),
    Column("token", BigInteger, nullable=False),
    Column("time", Double, nullable=False),
    Column("unit", LargeBinary),
    Column("arm", Integer, nullable=False),
    Column("probability", Double, nullable=False),
    Column("even_share", Double, nullable=False),
    # The arms that `propensities` are for, as int32. NULL is arms 0, 1, ….
    Column("offered", LargeBinary),
    Column("propensities", LargeBinary),
    Column("context", LargeBinary),
    Column("mark", Integer, nullable=False),
    Column("concluded", Boolean, nullable=False),
    Column("previous", BigInteger),
    Column("by_eligible", Boolean, nullable=False),
    Column("answer", SmallInteger, nullable=False),
    Column("reward", Double),
    Column("inherited", Boolean, nullable=False),
    Column("reopened", Double),
    Column("parts", Integer, nullable=False),
    Column("excluded", Boolean, nullable=False),
    # As MessagePack: the visitor's attributes, segments and numbers; and each metric's answer.
    Column("visitor", LargeBinary),
    Column("metrics", LargeBinary),
    # As MessagePack, if there is any: the slot, the candidate, and what the request offered.
    Column("offer", LargeBinary),
    Index(
        "ix_decisions_unit",
        "unit",
        sqlite_where=text("unit IS NOT NULL"),
        postgresql_where=text("unit IS NOT NULL"),
    ),
)

# The observations that had an `id`, so that a retry is known. By session and the id's hash.
receipts = Table(
    "receipts",
    metadata,
    Column("key", LargeBinary, primary_key=True),
    Column("fingerprint", LargeBinary, nullable=False),
    Column("number", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

# The points of a session's history charts, by session and number.
snapshots = Table(
    "snapshots",
    metadata,
    Column("key", _Key, primary_key=True, autoincrement=False),
    Column("snapshot", LargeBinary, nullable=False),
)

studies = Table(
    "studies",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("created", Double, nullable=False),
    # A hash of the request that created the study, by which a repeated PUT is known.
    Column("fingerprint", LargeBinary, nullable=False),
    # It counts the changes to the plan, among them each round.
    Column("revision", Integer, nullable=False),
    Column("runs", Integer, nullable=False),
    Column("measured", Integer, nullable=False),
    Column("plan", Text, nullable=False),
    Column("pool", Text),
    sqlite_autoincrement=True,
)

# By study and number.
study_runs = Table(
    "study_runs",
    metadata,
    Column("key", _Key, primary_key=True, autoincrement=False),
    Column("run", Text, nullable=False),
)

# Each entry of results, by study and number.
study_changes = Table(
    "study_changes",
    metadata,
    Column("key", _Key, primary_key=True, autoincrement=False),
    Column("time", Double, nullable=False),
    Column("undone", Boolean, nullable=False),
    # The runs that it changed, before and after.
    Column("revisions", Text, nullable=False),
)


def number_key(session: int, number: int) -> int:
    """Combine a session's or study's id and a row's number into one integer key."""
    return (session << NUMBER_BITS) + number


def split_number_key(key: int) -> tuple[int, int]:
    """Return the id and the row's number that `number_key` combined."""
    return divmod(key, 1 << NUMBER_BITS)


def text_key(session: int, name: str) -> bytes:
    """Combine a session's id and a text into one binary key."""
    return session.to_bytes(4) + name.encode()


def split_text_key(key: bytes) -> tuple[int, str]:
    """Return the session's id and the text that `text_key` combined."""
    return int.from_bytes(key[:4]), key[4:].decode()


def unit_key(session: int, unit: str) -> bytes:
    """Combine a unit's name and a session's id into one binary key.

    The name comes first, so that a unit's decisions in all sessions lie together in the index. The
    separator is a byte that UTF-8 never uses.
    """
    return b"%b\xff%b" % (unit.encode(), session.to_bytes(4))


def unit_in(key: bytes) -> str:
    """Return the unit's name from a key made by `unit_key`."""
    return key[:-5].decode()
