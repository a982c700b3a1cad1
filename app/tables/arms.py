"""A pool as it was read, and how large one may be."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from app.errors import TooLarge

MAX_ARMS = 5_000_000
MAX_COLUMNS = 1000
MAX_NUMBERS = 100_000_000
MAX_NAME = 500


@dataclass(frozen=True)
class ArmTable:
    vectors: NDArray[np.float64]
    names: list[str] | None = None
    columns: list[str] | None = None


def check_size(arms: int, columns: int, field: str) -> None:
    for count, limit, what in (
        (arms, MAX_ARMS, "arms"),
        (columns, MAX_COLUMNS, "columns"),
        (arms * columns, MAX_NUMBERS, "numbers (arms × columns)"),
    ):
        if count > limit:
            raise TooLarge(f"{field}: a pool may have at most {limit:,} {what}, not {count:,}.")
