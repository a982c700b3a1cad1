"""Decisions that wait to be summed, since many cost little more to sum than one."""

from collections.abc import Sequence

import numpy as np

from bandit.arms.choice import Choice, Propensities, Settled
from bandit.records import Record, Recorded

_MOST = 500
_SAME_SPLIT = 0


class Backlog(Recorded):
    """A queue of settled decisions, for sums that no policy waits for.

    Its record holds no more of a choice than the sums need.
    """

    def __init__(self) -> None:
        self._settled: list[Settled] = []

    def add(self, settled: Sequence[Settled]) -> bool:
        """Queue the decisions that are evidence, and say whether it is time to take them all."""
        self._settled += [each for each in settled if not each[0].concluded]
        return len(self._settled) >= _MOST

    def take(self) -> list[Settled]:
        taken, self._settled = self._settled, []
        return taken

    def record(self) -> Record:
        rows, before = [], None
        for choice, value in self._settled:
            split = choice.propensities
            shares = _SAME_SPLIT if split and split == before else split and split.probabilities
            rows.append((value, shares, *choice[:2], choice.segments, choice.numbers, *choice[-2:]))
            before = split
        return {"rows": rows}

    def restore(self, record: Record) -> None:
        split = None
        for value, shares, arm, chance, segments, numbers, serial, time in record["rows"]:
            if shares != _SAME_SPLIT:
                split = shares and Propensities(np.array([*shares]), np.array([*shares.values()]))
            visitor = tuple(segments), tuple(numbers)
            choice = Choice(arm, chance, 0.0, split, None, *visitor, serial=serial, time=time)
            self._settled.append((choice, value))
