"""What decisions add to pair sums."""

from collections.abc import Sequence
from typing import NamedTuple

from bandit.arms.choice import Cohort, Revision
from bandit.inference.pair_sums import PairSums, Side
from bandit.inference.slots import Slots
from bandit.rewards.totals import Totals
from solvers.numerics.arrays import Floats


class Increment(NamedTuple):
    """Of some of an arm's decisions."""

    arm: int
    side: Side  # at m = a = 1
    reach: float  # the largest |y − c|

    @classmethod
    def of(cls, cohort: Cohort, baseline: float) -> "Increment":
        side = Side.of(cohort.rewards, cohort.left_out, baseline)
        return cls(cohort.choice.arm, side, _reach(cohort.rewards, baseline))

    @classmethod
    def revising(cls, revision: Revision, baseline: float) -> "Increment":
        old, new = (None if y is None else Totals.of([y]) for y in (revision.old, revision.new))
        before, after = (Side.of(y, y is None, baseline) for y in (old, new))
        late = revision.late_amount
        change = Side._make([now - then for now, then in zip(after, before, strict=True)])
        change = change._replace(late=late, late_squares=late * late)
        return cls(revision.choice.arm, change, _reach(new, baseline))


def add_increments(
    sums: PairSums,
    factors: Floats,
    increments: Sequence[Increment],
    slots: Slots,
    serial: int,
    notes_steps: bool,
    weight: float = 1.0,
) -> None:
    """Decisions under the split that gave `factors`. Only unbounded rewards need their steps."""
    sides = [(slots.holding(increment.arm, serial), increment.side) for increment in increments]
    sums.add(factors, sides, weight)
    for (slot, _), increment in zip(sides, increments, strict=True) if notes_steps else ():
        if slot is not None:
            sums.note_step(factors, slot, weight * increment.reach)


def _reach(rewards: Totals | None, baseline: float) -> float:
    return max(rewards.greatest - baseline, baseline - rewards.least) if rewards else 0.0
