"""Inverse-propensity-weighted sums that compare two arms on visitors who could have got either.

A decision has the arms' probabilities p, a chosen arm, a reward y and a baseline c. For each
ordered pair of arms (i, j), let m = min(pᵢ, pⱼ). A reward of arm i gets the weight a = m/pᵢ, so
each arm's expected weight in the decision is m. Both arms are thus measured on the same visitors,
whatever the policy did and however the rates drift.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bandit.arms.choice import Cohort, Revision
from bandit.records import Recorded, Stored
from bandit.rewards.totals import FORGOTTEN, Totals
from solvers.numerics.arrays import Floats


class Side(NamedTuple):
    """One arm's weighted reward sums in its comparison with one other arm.

    For arm i beside arm j, a decision has the reward y, the baseline c, the overlap m = min(pᵢ, pⱼ)
    of the arms' probabilities, and the weight a = m/pᵢ. The first three sums are over all
    decisions, and the rest over those that chose arm i.
    """

    weight: float = 0.0  # W = Σm
    baseline: float = 0.0  # C = Σm·c
    shared_effect: float = 0.0  # Σm·δ, where δ is the part of c that the attributes predict
    surprise: float = 0.0  # S = Σa·(y − c)
    squares: float = 0.0  # Q = Σa²·(y − c)²
    kept: float = 0.0  # N = Σa
    kept_squares: float = 0.0  # Σa²
    total: float = 0.0  # Y = Σa·y
    effect: float = 0.0  # Σa·δ
    roots: float = 0.0  # Σa·√|y|
    nonzero: float = 0.0  # how many rewards were not 0
    nonzero_weight: float = 0.0  # Σa over those
    left_out: float = 0.0  # Σa over the decisions that were left out
    left_out_squares: float = 0.0  # Σa² over those

    @classmethod
    def of(cls, rewards: Totals | None, left_out: float, baseline: float, effect: float) -> "Side":
        """Return the unweighted sums of one arm's rewards, and of its decisions that had none."""
        if rewards is None:
            return cls(left_out=left_out, left_out_squares=left_out)
        size, total, nonzero = rewards.size, rewards.total, rewards.nonzero
        surprise = total - size * baseline
        squares = rewards.scatter + surprise * surprise / size
        return cls(
            *(size, size * baseline, size * effect, surprise, squares, size, size, total),
            *(size * effect, rewards.roots, nonzero, nonzero, left_out, left_out),
        )

    @property
    def mean(self) -> float:
        """The arm's weighted mean reward, adjusted for its visitors' attributes (CUPED)."""
        return (self.total - self.effect) / self.kept + self.shared_effect / self.weight


# What a decision's term in each sum is multiplied by, where that is not a.
_M, _A, _A_SQUARED, _OVERLAPS = range(4)
_OTHER_FACTORS = {
    **dict.fromkeys(["weight", "baseline", "shared_effect"], _M),
    **dict.fromkeys(["squares", "kept_squares", "left_out_squares"], _A_SQUARED),
    "nonzero": _OVERLAPS,
}
_FACTORS = np.array([_OTHER_FACTORS.get(field, _A) for field in Side._fields])
_FADING_POWERS = np.where(_FACTORS == _A_SQUARED, 2.0, 1.0)
_COLUMNS = {field: column for column, field in enumerate(Side._fields)}
SHARED_SUMS = 3  # those with m take every decision, whichever arm it chose
_TINY = np.finfo(float).tiny


def pair_factors(probabilities: Floats) -> Floats:
    """Return the weights with which a decision enters the sums that compare each pair of arms.

    `probabilities` has each arm's chance in that decision. The result's axes are the arm, the
    rival, and the kind of sum (the fields of `Side`).
    """
    size = len(probabilities)
    factors = np.empty((4, size, size))
    overlap = np.minimum.outer(probabilities, probabilities, out=factors[_M])
    overlap.flat[:: size + 1] = 0
    np.divide(overlap, probabilities[:, None] + _TINY, out=factors[_A])
    np.square(factors[_A], out=factors[_A_SQUARED])
    np.sign(overlap, out=factors[_OVERLAPS])
    return factors.transpose(1, 2, 0).take(_FACTORS, axis=2)


def ratios_in(factors: Floats) -> Floats:
    """Extract the arm × rival matrix of importance weights from the result of `pair_factors`."""
    return factors[..., _COLUMNS["kept"]]


def side_factors(overlaps: Floats, ratios: Floats) -> Floats:
    """Return the weight that a decision has in each of the sums that compare two arms.

    `overlaps` is the smaller of the two arms' probabilities, and `ratios` is the importance weight.
    The result has a new last axis, with an entry for each field of `Side`.
    """
    return np.stack([overlaps, ratios, ratios * ratios, np.sign(overlaps)], -1).take(_FACTORS, -1)


class PairSums(Recorded):
    """The importance-weighted reward sums of every ordered pair of arms, as arm × arm arrays.

    It also keeps the largest single term of each sum, which bounds for unbounded rewards need.
    """

    _values: Stored[Floats]  # the last axis has the fields of `Side`, in their order
    largest_step: Stored[Floats]

    def __init__(self) -> None:
        self._values = np.zeros((0, 0, len(_FACTORS)))
        self.largest_step = np.zeros((0, 0))
        self.version = 0  # changes with the sums, for those who keep what they derive from them

    @classmethod
    def over(cls, values: Floats, largest_step: Floats) -> "PairSums":
        """Return pair sums that view these arrays, and update them in place."""
        sums = cls.__new__(cls)
        sums._values, sums.largest_step, sums.version = values, largest_step, 0
        return sums

    def __getitem__(self, field: str) -> Floats:
        """Return the arm × rival matrix of the sum with this name, such as `weight` or `total`."""
        return self._values[..., _COLUMNS[field]]

    def adjusted_totals(self) -> Floats:
        """Return every pair's weighted total reward, adjusted for attributes (CUPED)."""
        shared = self["shared_effect"] / np.maximum(self["weight"], FORGOTTEN)
        totals: Floats = self["total"] - self["effect"] + self["kept"] * shared
        return totals

    def side(self, slot: int, beside: int) -> Side:
        """Return the reward sums of the arm at index `slot`, compared with the arm at `beside`."""
        return Side._make(self._values[slot, beside].tolist())

    def pooled(self, slots: list[int], besides: list[int]) -> tuple[Side, float]:
        """Add up the sums of several pairs of arms, and return them with their largest term.

        The pairs are at the array indices (slots[k], besides[k]).
        """
        side = Side._make(self._values[slots, besides].sum(axis=0).tolist())
        return side, float(self.largest_step[slots, besides].max())

    def add(
        self, factors: Floats, sides: Iterable[tuple[int | None, Side]], weight: float = 1.0
    ) -> None:
        """Add the rewards of decisions that were made under one traffic split to every pair's sums.

        `factors` has that split's weights, from `pair_factors`. `sides` has each arm's row index
        and unweighted sums. An arm whose index is None adds only to the sums over all decisions.
        """
        rows = np.zeros((len(factors), 1, len(_FACTORS)))
        size = baseline = effect = 0.0
        for slot, side in sides:
            size, baseline = size + side.weight, baseline + side.baseline
            effect += side.shared_effect
            if slot is not None:
                rows[slot, 0] += side[:]  # NumPy reads a plain tuple far sooner
        rows[..., :SHARED_SUMS] = size, baseline, effect
        if weight != 1:
            rows *= weight**_FADING_POWERS
        self._values += factors * rows
        self.version += 1

    def note_step(self, factors: Floats, slot: int, surprise: float) -> None:
        """Update the largest term seen in each of an arm's pairwise sums, given one more reward.

        `slot` is the arm's row, and `surprise` is the reward's distance from its baseline.
        """
        steps = self.largest_step[slot]
        np.maximum(steps, ratios_in(factors)[slot] * surprise, out=steps)

    def fade(self, factor: float) -> None:
        self._values *= factor**_FADING_POWERS
        self.largest_step *= factor
        self.version += 1

    def open_slots(self, slots: list[int]) -> None:
        """Reset these rows and columns for new arms, and enlarge the arrays if need be."""
        self._values = cleared(self._values, slots)
        self.largest_step = cleared(self.largest_step, slots)
        self.version += 1


def cleared(by_pair: Floats, slots: list[int]) -> Floats:
    """Copy an arm × arm array with some rows and columns zeroed, enlarging it to hold them."""
    before, size = len(by_pair), max(len(by_pair), max(slots) + 1)
    copy = np.zeros((size, size, *by_pair.shape[2:]))
    copy[:before, :before] = by_pair
    copy[slots] = copy[:, slots] = 0
    return copy


class Increment(NamedTuple):
    """The unweighted terms that some of one arm's rewards add to the sums that compare arms."""

    arm: int
    side: Side  # at m = a = 1
    reach: float  # the largest |y − c|

    @classmethod
    def of(cls, cohort: Cohort, baseline: float, effect: float) -> "Increment":
        """Return the unweighted sums of a group of one arm's rewards, centred on this baseline."""
        side = Side.of(cohort.rewards, cohort.left_out, baseline, effect)
        return cls(cohort.choice.arm, side, _reach(cohort.rewards, baseline))

    @classmethod
    def revising(cls, revision: Revision, baseline: float, effect: float) -> "Increment":
        """Return the change in an arm's sums when one of its rewards is corrected."""
        old, new = (None if y is None else Totals.of([y]) for y in (revision.old, revision.new))
        before, after = (Side.of(y, y is None, baseline, effect) for y in (old, new))
        change = Side._make([now - then for now, then in zip(after, before, strict=True)])
        return cls(revision.choice.arm, change, _reach(new, baseline))


def _reach(rewards: Totals | None, baseline: float) -> float:
    return max(rewards.greatest - baseline, baseline - rewards.least) if rewards else 0.0
