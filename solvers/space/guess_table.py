"""Guesses at the parameters of one model."""

from collections.abc import Sequence
from dataclasses import dataclass

from solvers.numerics.arrays import Floats
from solvers.quoting import listed

_TAIL = 0.35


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


def advice(tables: Sequence[GuessTable]) -> str:
    """Return what to do about a curve that fails: often, a prior's tail has crossed 0."""
    for table in tables:
        shares = table.weights @ (table.values <= 0)
        for name, share in zip(table.names, shares.tolist(), strict=True):
            if 0 < share < _TAIL:
                return f"if {name} cannot be 0 or less, give its prior scale log"
    return "change the range or the parameters"


def guess_names(tables: Sequence[GuessTable]) -> list[list[str]]:
    """Return each guess's parameters, in the order in which their columns stand."""
    return [table.names for table in tables for _ in table.values]
