"""The baseline c that is taken from each reward, so that only its surprise adds variance."""

import numpy as np

from bandit.records import Recorded, Stored
from bandit.rewards.families import RewardFamily
from solvers.numerics.arrays import Floats

_BLOCK_BITS = 2  # four blocks for each doubling of the decisions; it is part of the stored format
_UNSET = 1e300  # beyond any reward
_COUNT, _TOTAL, _FIRST_BLOCK = range(3)


class Baseline(Recorded):
    """The mean of the earlier rewards, held fixed over blocks of decisions; a row an audience.

    So a late reward finds its decision's own c here, and the log need not keep it.
    """

    _rows: Stored[Floats]  # each has the count and the sum so far, and then each block's c

    def __init__(self, family: RewardFamily, rows: int = 1) -> None:
        self._family = family
        self._rows = np.zeros((rows, _FIRST_BLOCK))

    def grow(self, rows: int) -> None:
        added = np.full((rows - len(self._rows), self._rows.shape[1]), _UNSET)
        added[:, :_FIRST_BLOCK] = 0
        self._rows = np.vstack([self._rows, added])

    def learn(self, count: float, total: float, row: int = 0) -> None:
        self._rows[row, _COUNT] += count
        self._rows[row, _TOTAL] += total

    def at(self, serial: int, count: float, total: float, row: int = 0) -> float:
        """For these rewards. An exact bound needs a c that is known beforehand, so the very first
        stand for themselves only where no range offers one, or if they come as one long batch."""
        shift, family = _shift(serial), self._family
        block = _FIRST_BLOCK + (shift << _BLOCK_BITS) + (serial >> shift)
        if (missing := block + 1 - self._rows.shape[1]) > 0:
            self._rows = np.hstack([self._rows, np.full((len(self._rows), missing), _UNSET)])
        if (baseline := self._rows.item(row, block)) == _UNSET:
            if (earlier := self._rows.item(row, _COUNT)) > 0:
                baseline = self._rows.item(row, _TOTAL) / earlier
            else:
                is_exact = family.is_bounded and serial + count <= self.next_cut(serial)
                baseline = family.low if is_exact else total / count
            self._rows[row, block] = baseline
        return family.clip(baseline)

    @staticmethod
    def next_cut(serial: int) -> int:
        shift = _shift(serial)
        return (serial >> shift) + 1 << shift


def _shift(serial: int) -> int:
    return max(serial.bit_length() - 1 - _BLOCK_BITS, 0)
