"""Sums that compare two arms only on traffic that either could have got.

A counted decision has probabilities p, arm A, reward y and a baseline c. For each ordered pair
(i, j), let m = min(pᵢ, pⱼ) and a = m/pᵢ. Then a·[A = i] has mean m, as its mirror image has, so
both arms are weighed on the same visitors, whatever the policy did and however the rates drift.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bandit.arms.choice import Cohort, Revision
from bandit.records import Recorded, Stored
from bandit.rewards.totals import FORGOTTEN, Totals
from solvers.numerics.arrays import Floats


class Side(NamedTuple):
    """Arm i's sums beside arm j. All but the first three are over the decisions with A = i."""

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
        """Return the sums of these decisions at m = a = 1."""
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
        """Y/N, less what the arm owes to having had other visitors than the pair as a whole."""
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
    """What each sum of each ordered pair multiplies a term by, under one split."""
    size = len(probabilities)
    factors = np.empty((4, size, size))
    overlap = np.minimum.outer(probabilities, probabilities, out=factors[_M])
    overlap.flat[:: size + 1] = 0
    np.divide(overlap, probabilities[:, None] + _TINY, out=factors[_A])
    np.square(factors[_A], out=factors[_A_SQUARED])
    np.sign(overlap, out=factors[_OVERLAPS])
    return factors.transpose(1, 2, 0).take(_FACTORS, axis=2)


def ratios_in(factors: Floats) -> Floats:
    """Return each ordered pair's a."""
    return factors[..., _COLUMNS["kept"]]


def side_factors(overlaps: Floats, ratios: Floats) -> Floats:
    """The same from each side's m and a, along a new last axis."""
    return np.stack([overlaps, ratios, ratios * ratios, np.sign(overlaps)], -1).take(_FACTORS, -1)


class PairSums(Recorded):
    """A `Side` for each ordered pair of slots, and its largest single step a·|y − c|."""

    _values: Stored[Floats]  # the last axis has the fields of `Side`, in their order
    largest_step: Stored[Floats]

    def __init__(self) -> None:
        self._values = np.zeros((0, 0, len(_FACTORS)))
        self.largest_step = np.zeros((0, 0))
        self.version = 0  # changes with the sums, for those who keep what they derive from them

    @classmethod
    def over(cls, values: Floats, largest_step: Floats) -> "PairSums":
        """One that changes these arrays in place."""
        sums = cls.__new__(cls)
        sums._values, sums.largest_step, sums.version = values, largest_step, 0
        return sums

    def __getitem__(self, field: str) -> Floats:
        """One of `Side`'s sums, for all pairs."""
        return self._values[..., _COLUMNS[field]]

    def adjusted_totals(self) -> Floats:
        """Return N times `Side.mean`, for all pairs."""
        shared = self["shared_effect"] / np.maximum(self["weight"], FORGOTTEN)
        totals: Floats = self["total"] - self["effect"] + self["kept"] * shared
        return totals

    def side(self, slot: int, beside: int) -> Side:
        return Side._make(self._values[slot, beside].tolist())

    def pooled(self, slots: list[int], besides: list[int]) -> tuple[Side, float]:
        """These pairs' sides added up, and their largest step."""
        side = Side._make(self._values[slots, besides].sum(axis=0).tolist())
        return side, float(self.largest_step[slots, besides].max())

    def add(
        self, factors: Floats, sides: Iterable[tuple[int | None, Side]], weight: float = 1.0
    ) -> None:
        """Decisions under one split, by their arms' slots. An arm with none adds to the shared."""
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
        steps = self.largest_step[slot]
        np.maximum(steps, ratios_in(factors)[slot] * surprise, out=steps)

    def fade(self, factor: float) -> None:
        self._values *= factor**_FADING_POWERS
        self.largest_step *= factor
        self.version += 1

    def open_slots(self, slots: list[int]) -> None:
        self._values = cleared(self._values, slots)
        self.largest_step = cleared(self.largest_step, slots)
        self.version += 1


def cleared(by_pair: Floats, slots: list[int]) -> Floats:
    """A copy with zeros in these slots' rows and columns, which are added if they are new."""
    before, size = len(by_pair), max(len(by_pair), max(slots) + 1)
    copy = np.zeros((size, size, *by_pair.shape[2:]))
    copy[:before, :before] = by_pair
    copy[slots] = copy[:, slots] = 0
    return copy


class Increment(NamedTuple):
    """What some of an arm's decisions add to pair sums."""

    arm: int
    side: Side  # at m = a = 1
    reach: float  # the largest |y − c|

    @classmethod
    def of(cls, cohort: Cohort, baseline: float, effect: float) -> "Increment":
        side = Side.of(cohort.rewards, cohort.left_out, baseline, effect)
        return cls(cohort.choice.arm, side, _reach(cohort.rewards, baseline))

    @classmethod
    def revising(cls, revision: Revision, baseline: float, effect: float) -> "Increment":
        old, new = (None if y is None else Totals.of([y]) for y in (revision.old, revision.new))
        before, after = (Side.of(y, y is None, baseline, effect) for y in (old, new))
        change = Side._make([now - then for now, then in zip(after, before, strict=True)])
        return cls(revision.choice.arm, change, _reach(new, baseline))


def _reach(rewards: Totals | None, baseline: float) -> float:
    return max(rewards.greatest - baseline, baseline - rewards.least) if rewards else 0.0
