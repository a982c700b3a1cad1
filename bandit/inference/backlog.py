"""Decisions that wait to be summed, since many cost little more to sum and to store than one."""

from collections.abc import Sequence

import msgpack
import numpy as np

from bandit.arms.choice import Choice, Propensities, Settled
from bandit.records import Record, Recorded

_MOST = 500
_SAME_SPLIT = 0


class Backlog(Recorded):
    """A queue of settled decisions, for sums that no policy waits for.

    Its record only grows at its end, and holds no more of a choice than the sums need.
    """

    def __init__(self) -> None:
        self._settled: list[Settled] = []
        self._lines = bytearray()
        self._written = 0

    def add(self, settled: Sequence[Settled]) -> bool:
        """Queue the decisions that are evidence, and say whether it is time to take them all."""
        self._settled += [each for each in settled if not each[0].concluded]
        return len(self._settled) >= _MOST

    def take(self) -> list[Settled]:
        taken, self._settled = self._settled, []
        self._lines, self._written = bytearray(), 0
        return taken

    def record(self) -> Record:
        for at in range(self._written, len(self._settled)):
            choice, value = self._settled[at]
            split = choice.propensities
            is_same = at and split is self._settled[at - 1][0].propensities
            shares = _SAME_SPLIT if is_same else split and split.probabilities
            self._lines += msgpack.packb(
                (value, shares, *choice[:2], choice.segments, choice.numbers, *choice[-2:]),
                default=np.generic.item,
            )
        self._written = len(self._settled)
        return {"lines": bytes(self._lines)}

    def restore(self, record: Record) -> None:
        lines, split = msgpack.Unpacker(use_list=False, strict_map_key=False), None
        lines.feed(record["lines"])
        for value, shares, arm, chance, segments, numbers, serial, time in lines:
            if shares != _SAME_SPLIT:
                split = shares and Propensities(np.array([*shares]), np.array([*shares.values()]))
            choice = Choice(
                arm, chance, 0.0, split, None, segments, numbers, serial=serial, time=time
            )
            self._settled.append((choice, value))
        self._lines, self._written = bytearray(record["lines"]), len(self._settled)
