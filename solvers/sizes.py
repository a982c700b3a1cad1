"""The limits on the size of an input."""

from solvers.errors import ProblemTooLarge

MAX_ARMS = 5_000_000
MAX_COLUMNS = 50_000
MAX_RANK = 1000  # of a model on factors
MAX_WIDTH = 4096  # of a pool of vectors
MAX_NUMBERS = 100_000_000
MAX_GUESSES = 1024
MAX_NAME = 500
MAX_RUNS = 1_000_000
MAX_SHEET_BYTES = 64 * 2**20


def check_size(arms: int, columns: int, field: str, stacked: int = 1) -> None:
    """Raise ProblemTooLarge if a matrix with `arms` rows and `columns` columns is over the limits.

    The limits are on the rows, the columns, the number of entries and the largest possible rank.
    `field` is the request field to name in the message. If each row is really several vectors laid
    end to end (one per guess at the parameters, say), `stacked` is their number.
    """
    for count, limit, what in (
        (arms, MAX_ARMS, "arms"),
        (columns, MAX_COLUMNS, "columns"),
        (arms * columns, MAX_NUMBERS, "numbers (arms × columns)"),
    ):
        if count > limit:
            raise ProblemTooLarge(
                f"{field}: a pool may have at most {limit:,} {what}, not {count:,}."
            )
    widest = MAX_RANK if field in ("factors", "settings") else MAX_WIDTH
    if min(arms * stacked, columns // stacked) > widest:
        raise ProblemTooLarge(
            f"{field}: a pool of over {widest:,} arms may have at most {widest:,} columns, "
            f"not {columns // stacked:,}."
        )


def is_within_limits(arms: int, columns: int) -> bool:
    """Whether a pool with this many arms and columns is small enough to hold in memory."""
    return arms <= MAX_ARMS and arms * columns <= MAX_NUMBERS
