"""Guesses at the parameters of one model."""

from collections.abc import Sequence
from dataclasses import dataclass

from solvers.numerics.arrays import Floats
from solvers.quoting import listed


@dataclass(frozen=True)
class GuessTable:
    names: list[str]
    values: Floats  # a row for each guess
    weights: Floats

    def described(self, guess: int) -> str:
        """Return words for a message, which are none if there is only one guess."""
        own = zip(self.names, self.values[guess].tolist(), strict=True)
        pairs = listed([f"{name} {value:.4g}" for name, value in own])
        return f", under the guess {pairs}" if len(self.values) > 1 else ""


def guess_names(tables: Sequence[GuessTable]) -> list[list[str]]:
    """Return each guess's parameters, in the order in which their columns stand."""
    return [table.names for table in tables for _ in table.values]
