"""Which arm has beaten which."""

from collections.abc import Callable, Iterable

import numpy as np

from bandit.inference.arrivals import Arrivals
from bandit.inference.pair import Pair
from bandit.inference.pair_sums import PairSums, cleared
from bandit.inference.slots import Slots
from bandit.records import Recorded, Stored
from solvers.numerics.arrays import Floats


class Standings(Recorded):
    """An arm has beaten another from when its lower bound passes 0, until its lead is gone."""

    # The decisions that were settled when the row's arm beat the column's; 0 if it has not.
    _beaten_at: Stored[Floats]

    def __init__(
        self, slots: Slots, arrivals: Arrivals, pair: Callable[[int, int], Pair | None]
    ) -> None:
        self._slots, self._arrivals, self._pair = slots, arrivals, pair
        self._beaten_at = np.zeros((0, 0))

    def open_slots(self, slots: list[int]) -> None:
        self._beaten_at = cleared(self._beaten_at, slots)

    def update(self, sums: PairSums, sign: int, alpha: float, changed: set[int]) -> None:
        """After the sums of the `changed` arms have moved."""
        surprises, squares = sums["surprise"], sums["squares"]
        leads = np.maximum(sign * (surprises - surprises.T), 0)
        self._beaten_at *= leads > 0
        # No boundary lies within √(2·log(1/2ε)) standard deviations.
        near = leads * leads > (squares + squares.T) * 2 * np.log(self._slots.rivals / alpha)
        slots, besides = (near > self._beaten_at).nonzero()
        for slot, beside in zip(slots.tolist(), besides.tolist(), strict=True):
            arm, rival = self._slots.arms[slot], self._slots.arms[beside]
            is_moved = arm in changed or rival in changed
            if is_moved and (pair := self._pair(arm, rival)) and pair.is_ahead():
                self._beaten_at[slot, beside] = self._arrivals.settled

    def declare(self, arm: int, rival: int) -> None:
        """For a lead that was proven in another way."""
        if (pair := self._pair(arm, rival)) and pair.lead > 0 and not self.beaten_at(arm, rival):
            self._beaten_at[self._slots.of[arm], self._slots.of[rival]] = self._arrivals.settled

    def drop_doubted(self) -> None:
        for slot, beside in np.argwhere(self._beaten_at).tolist():
            if not self.has_beaten(self._slots.arms[slot], self._slots.arms[beside]):
                self._beaten_at[slot, beside] = 0

    def beaten_at(self, arm: int, rival: int) -> int:
        """The decisions that were counted when the lead was proven, doubts aside; else 0."""
        slot, beside = self._slots.of.get(arm), self._slots.of.get(rival)
        return 0 if slot is None or beside is None else int(self._beaten_at.item(slot, beside))

    def victors(self) -> list[int]:
        """The arms that have beaten another, doubts aside."""
        return [self._slots.arms[slot] for slot in set(self._beaten_at.nonzero()[0].tolist())]

    def victor_over(self, arm: int, among: Iterable[int]) -> int | None:
        """Return one of these arms that has beaten the arm, if any has."""
        slot = self._slots.of.get(arm)
        if slot is None or not self._beaten_at[:, slot].any():
            return None
        return next((rival for rival in among if self.has_beaten(rival, arm)), None)

    def has_beaten(self, arm: int, rival: int) -> bool:
        """Amid doubts, a lead must stand proven now and not just once."""
        if not self.beaten_at(arm, rival):
            return False
        pair = None if self._arrivals.is_tidy else self._pair(arm, rival)
        return not (pair and pair.doubts) or pair.is_ahead(pair.allowance)
