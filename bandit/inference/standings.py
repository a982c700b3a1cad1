"""Keeps the record of which arm has provably beaten which."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from bandit.inference.arrivals import Arrivals
from bandit.inference.pair import Pair
from bandit.inference.pair_slots import PairSlots
from bandit.inference.pair_sums import PairSums, cleared
from bandit.records import Recorded, Stored
from bandit.rewards.families import RewardFamily
from solvers.numerics.arrays import Floats

_ROUNDING_MARGIN = 0.999


class Standings(Recorded):
    """The table of which arm has provably beaten which, and after how many decisions.

    A win is recorded when the lower confidence bound of an arm's lead passes 0. It is kept for as
    long as the estimated lead stays positive.
    """

    # The decisions that were settled when the row's arm beat the column's; 0 if it has not.
    _beaten_at: Stored[Floats]

    def __init__(
        self, slots: PairSlots, arrivals: Arrivals, pair: Callable[[int, int], Pair | None]
    ) -> None:
        self._slots, self._arrivals, self._pair = slots, arrivals, pair
        self._beaten_at = np.zeros((0, 0))
        self._headroom = 0.0  # how far any lead can move before a standing might change

    def open_slots(self, slots: list[int]) -> None:
        """Erase the wins and losses in these rows and columns, which new arms have taken over."""
        self._beaten_at, self._headroom = cleared(self._beaten_at, slots), 0.0

    def update(
        self,
        sums: PairSums,
        family: RewardFamily,
        sign: int,
        alpha: float,
        changed: set[int],
        step: float = math.inf,
    ) -> None:
        """Update which arms have provably beaten which, after the `changed` arms got rewards.

        A finite `step` is the most by which any lead has changed, and implies that no variance has
        fallen. The check is skipped if so small a change cannot alter any result.
        """
        self._headroom -= step
        if self._headroom > 0:
            return
        surprises, squares = sums["surprise"], sums["squares"]
        leads = sign * (surprises - surprises.T)
        self._beaten_at *= leads > 0
        # No boundary lies within √L standard deviations, where L = 2·log(1/2ε); nor within L times
        # the range of bounded rewards.
        levels = 2 * np.log(self._slots.rivals / alpha)
        nearest = np.sqrt(np.maximum(squares + squares.T, 0) * levels)
        if family.is_bounded:
            np.maximum(nearest, levels * (family.high - family.low), out=nearest)
        room = np.where(self._beaten_at > 0, leads, nearest - leads)
        np.fill_diagonal(room, math.inf)
        self._headroom = _ROUNDING_MARGIN * float(room.min())
        slots, besides = (room < 0).nonzero()
        for slot, beside in zip(slots.tolist(), besides.tolist(), strict=True):
            arm, rival = self._slots.arms[slot], self._slots.arms[beside]
            is_moved = arm in changed or rival in changed
            if is_moved and (pair := self._pair(arm, rival)) and pair.is_ahead():
                self._beaten_at[slot, beside] = self._arrivals.settled

    def declare(self, arm: int, rival: int) -> None:
        """Record a win that was proven by other means, if the arm is ahead of the rival."""
        if (pair := self._pair(arm, rival)) and pair.lead > 0 and not self.beaten_at(arm, rival):
            self._beaten_at[self._slots.of[arm], self._slots.of[rival]] = self._arrivals.settled
            self._headroom = 0.0

    def drop_doubted(self) -> None:
        """Cancel the wins that late or lost rewards could explain."""
        for slot, beside in np.argwhere(self._beaten_at).tolist():
            if not self.has_beaten(self._slots.arms[slot], self._slots.arms[beside]):
                self._beaten_at[slot, beside] = self._headroom = 0.0

    def beaten_at(self, arm: int, rival: int) -> int:
        """Return how many decisions had been counted when the arm beat the rival, or else 0.

        It ignores any bias from late or lost rewards.
        """
        slot, beside = self._slots.of.get(arm), self._slots.of.get(rival)
        return 0 if slot is None or beside is None else int(self._beaten_at.item(slot, beside))

    def arms_with_wins(self) -> list[int]:
        """Return the arms that have beaten another, without considering late or lost rewards."""
        return [self._slots.arms[slot] for slot in set(self._beaten_at.nonzero()[0].tolist())]

    def beaten_by(self, arm: int, among: Iterable[int]) -> int | None:
        """Return an arm of `among` that has beaten this arm, or None."""
        slot = self._slots.of.get(arm)
        if slot is None or not self._beaten_at[:, slot].any():
            return None
        return next((rival for rival in among if self.has_beaten(rival, arm)), None)

    def has_beaten(self, arm: int, rival: int) -> bool:
        """Return whether the arm has provably beaten the rival.

        If late or lost rewards could have biased the result, an earlier win is not enough: the lead
        must be significant now, with that bias subtracted.
        """
        if not self.beaten_at(arm, rival):
            return False
        pair = None if self._arrivals.is_tidy else self._pair(arm, rival)
        return not (pair and pair.doubts) or pair.is_ahead(pair.allowance)
