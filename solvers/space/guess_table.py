"""Guesses at the parameters of a nonlinear model, on which its optimal design depends."""

from collections.abc import Sequence
from dataclasses import dataclass

from solvers.numerics.arrays import Floats
from solvers.quoting import listed

_TAIL = 0.35  # a smaller share of a prior at or below 0 is taken to be unintended


@dataclass(frozen=True)
class GuessTable:
    """Weighted guesses at one model's parameters: a discrete prior, with a row for each guess."""

    names: list[str]
    values: Floats  # a row for each guess
    weights: Floats

    def described(self, guess: int) -> str:
        """Return a phrase for messages that lists one guess's values; "" if it is the only one."""
        own = zip(self.names, self.values[guess].tolist(), strict=True)
        pairs = listed([f"{name} {value:.4g}" for name, value in own])
        return f", under the guess {pairs}" if len(self.values) > 1 else ""


def advice(tables: Sequence[GuessTable]) -> str:
    """Return advice for an error message about a mean that cannot be evaluated under some guess.

    The usual cause is a prior whose tail crosses 0, for which a log scale is advised.
    """
    for table in tables:
        shares = table.weights @ (table.values <= 0)
        for name, share in zip(table.names, shares.tolist(), strict=True):
            if 0 < share < _TAIL:
                return f"if {name} cannot be 0 or less, give its prior scale log"
    return "change the range or the parameters"


def guess_names(tables: Sequence[GuessTable]) -> list[list[str]]:
    """Return the parameters' names for each guess, in the order of the guesses' model columns."""
    return [table.names for table in tables for _ in table.values]
