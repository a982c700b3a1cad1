"""Assigns arms to the rows and columns of the arm × arm arrays that compare them in pairs."""

from collections.abc import Sequence

import numpy as np

from bandit.arms.arm_set import Arms
from bandit.arms.choice import Propensities
from bandit.inference.pair_sums import Increment, PairSums, cleared, pair_factors
from bandit.records import Record, Recorded, Stored
from solvers.numerics.arrays import Floats

SLOTS = 64  # spare slots stay with retired arms, whose rewards may still come


class PairSlots(Recorded):
    """Gives each compared arm a slot: its row and column in the arrays of pair sums."""

    arms: Stored[list[int]]  # by slot
    _since: Stored[list[int]]  # the first decision that each slot's sums can hold
    # By pair: the most rivals that either arm has had at once, among which alpha is divided.
    rivals: Stored[Floats]

    def __init__(self) -> None:
        self.arms = []
        self._since = []
        self.rivals = np.zeros((0, 0))
        self.of: dict[int, int] = {}
        self.settled_from = 0  # from this decision on, every slot holds what it holds now
        self._last_factors: tuple[Propensities | None, Floats] = None, np.zeros(0)

    def restore(self, record: Record) -> None:
        super().restore(record)
        self._index()

    def _index(self) -> None:
        self.of = {arm: slot for slot, arm in enumerate(self.arms)}
        self.settled_from = max(self._since, default=0)
        self._last_factors = None, np.zeros(0)

    def spare(self, count: int, arms: Arms, control: int) -> list[int]:
        """Pick `count` rows (slots) of the pairwise sums for new arms to use.

        Unused slots come first. Then come those of retired arms, starting with the arms that have
        no pending rewards and retired earliest. The control keeps its slot.
        """
        retired, pending = arms.retired[self.arms].tolist(), arms.pending[self.arms].tolist()
        spared = [slot for slot, arm in enumerate(self.arms) if retired[slot] and arm != control]
        spared.sort(key=lambda slot: (pending[slot] > 0, retired[slot]))
        return [*range(len(self.arms), SLOTS), *spared][:count]

    def assign(self, slots: list[int], arms: list[int], serial: int) -> None:
        """Give these arms these rows (slots) of the pairwise sums, from decision `serial` on."""
        for slot, arm in zip(slots, arms, strict=True):
            self.arms[slot : slot + 1], self._since[slot : slot + 1] = [arm], [serial]
        self.rivals = np.maximum(cleared(self.rivals, slots), 1)
        self._index()

    def note_rivals(self, arms: list[int], count: int) -> None:
        """Record that `count` arms are active at once, for the multiple-comparison correction.

        `arms` lists the active arms that have a row in the pairwise sums.
        """
        slots = [self.of[arm] for arm in arms]
        pairs = np.ix_(slots, slots)
        self.rivals[pairs] = np.maximum(self.rivals[pairs], count - 1)

    def holding(self, arm: int, serial: int) -> int | None:
        """Return the arm's row in the pairwise sums, or None if it had none at this decision."""
        slot = self.of.get(arm)
        return slot if slot is not None and serial >= self._since[slot] else None

    def factors(self, split: Propensities, serial: int) -> Floats:
        """Return the weights with which a decision under this split enters the pairwise sums.

        The axes are the arm, the rival and the kind of sum.
        """
        is_settled = serial >= self.settled_from
        last, factors = self._last_factors
        if split is not last or not is_settled:
            factors = pair_factors(self.probabilities(split, serial))
            self._last_factors = split if is_settled else None, factors
        return factors

    def add(
        self,
        sums: PairSums,
        split: Propensities,
        serial: int,
        increments: Sequence[Increment],
        notes_steps: bool,
        weight: float = 1.0,
    ) -> None:
        """Add decisions that were made under one traffic split to the pair sums.

        `notes_steps` also tracks the largest terms, which only unbounded rewards need.
        """
        factors = self.factors(split, serial)
        sides = [(self.holding(each.arm, serial), each.side) for each in increments]
        sums.add(factors, sides, weight)
        if notes_steps:
            for (slot, _), increment in zip(sides, increments, strict=True):
                if slot is not None:
                    sums.note_step(factors, slot, weight * increment.reach)

    def probabilities(self, split: Propensities, serial: int) -> Floats:
        """Return each arm's probability in this decision, in the row order of the pairwise sums."""
        shares = split.probabilities
        return np.array(
            [
                shares.get(arm, 0.0) if serial >= since else 0.0
                for arm, since in zip(self.arms, self._since, strict=True)
            ]
        )

    def next_cut(self, serial: int, otherwise: int) -> int:
        """Return the number of the next decision at which the set of compared arms changed.

        Returns `otherwise` if that comes sooner, or if there was no later change.
        """
        if serial >= self.settled_from:
            return otherwise
        return min(otherwise, *(since for since in self._since if since > serial))
