"""Tracks delayed feedback and missing values, which could bias a comparison of two arms."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass

import numpy as np

from bandit.arms.arm_set import Arms
from bandit.arms.choice import Choice, Cohort, Revision
from bandit.inference.doubt import Omission, Terms
from bandit.inference.pair_slots import PairSlots
from bandit.inference.pair_sums import Side, cleared, ratios_in
from bandit.records import Record, Recorded, Stored
from bandit.rewards.totals import Sums
from solvers.numerics.arrays import Floats, Ints

_MOST_TO_COME = 20.0  # the most late rewards expected for each one so far, as early counts mislead
_PATIENCE = 4.0  # a window trial lasts this many mean delays at most
_FEW = 0.03  # the fraction of late rewards that may still arrive in a successful trial
_GROWTH = 1.15
_LEAST_STEP = 20

ByCause = dict[Omission, tuple[Terms, Terms]]


@dataclass
class WindowTrial:
    """A waiting period that tests whether a new reward window has stopped late rewards.

    The names of its fields are part of the stored format.
    """

    window: float
    period: float
    until: float
    arrived: int = 0
    too_slow: int = 0  # even for the new window


class _Moments(Sums):
    squares: Stored[Floats]

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.squares = np.zeros(size)

    def note(self, arm: int, value: float) -> None:
        self.amend(arm, 1, value)
        self.squares[arm] += value * value


class Arrivals(Recorded):
    """Per-arm statistics of rewards that came late, and of decisions left out with no reward.

    The statistics of late rewards are reset once a longer reward window has stopped them.
    """

    _losses: Stored[Sums]  # each arm's settled decisions, and how many of them were left out
    _timeline: Stored["Timeline"]
    _late_delays: Stored[_Moments]
    _late_since: Stored[float]
    longest_delay: Stored[float]
    settled: Stored[int]
    counted_through: Stored[float]  # the time of the latest counted decision
    is_tidy: Stored[bool]  # no value was ever late, lost or refused, so no doubt can arise

    def __init__(self, size: int) -> None:
        self._losses = Sums(size)
        self._timeline = Timeline()
        self.trial: WindowTrial | None = None
        self.settled = 0
        self.now = self.counted_through = 0.0
        self.is_tidy = True
        self.forget_late()

    def record(self) -> Record:
        return {**super().record(), "trial": self.trial and asdict(self.trial)}

    def restore(self, record: Record) -> None:
        super().restore(record)
        self.trial = record["trial"] and WindowTrial(**record["trial"])

    def forget_late(self) -> None:
        """Reset the statistics of late rewards, and end any trial period of a new reward window."""
        size = len(self._losses.count)
        self._late_delays = _Moments(size)
        self._late_since = self.now
        self.longest_delay = 0.0
        self.trial = None

    def grow(self) -> None:
        for sums in (self._losses, self._late_delays):
            sums.grow()

    def count(self, cohort: Cohort) -> None:
        """Add a group of decisions to its arm's counts of all decisions and of left-out ones."""
        left_out = cohort.left_out
        self._losses.amend(cohort.choice.arm, cohort.size, left_out)
        self.settled += cohort.size
        self.is_tidy = self.is_tidy and not left_out

    def note_traffic(self, arms: Iterable[int]) -> None:
        """Record these arms' present decision counts in their timelines."""
        for arm in arms:
            self._timeline.note(arm, self.counted_through, self.decisions(arm))

    def note_active(self, arms: Ints) -> None:
        """Keep traffic timelines for these arms, and drop those of all others."""
        self._timeline.keep(arms)
        self.note_traffic(arms.tolist())

    def revise(self, revision: Revision, delay: float) -> None:
        """Record a corrected reward, and its `delay` in seconds if it came late."""
        arm, (regained, _) = revision.choice.arm, revision.change
        self._losses.amend(arm, 0, -regained)
        if revision.late_amount:
            self._late_delays.note(arm, delay)
            self.longest_delay = max(self.longest_delay, delay)
            if self.trial:
                self.trial.arrived += 1
                self.trial.too_slow += delay > self.trial.window
        self.is_tidy = self.is_tidy and not (regained or revision.late_amount)

    def note_window(self, window: float, now: float) -> None:
        """Record a new reward window, and start a trial period to see if it stops late rewards.

        No trial starts if no reward has been late, or if the window is below their mean delay.
        """
        count, self.trial, self.now = self._late_delays.count.sum(), None, now
        if count and window >= (mean := self._late_delays.total.sum() / count):
            period = float(min(window, _PATIENCE * mean))
            self.trial = WindowTrial(window, period, self.now + period)

    def is_cured(self) -> bool:
        """Return whether a new reward window's trial period has ended with almost no late rewards.

        If late rewards still came, the trial is extended. It is dropped instead if they were too
        slow even for the new window.
        """
        trial = self.trial
        if trial is None or self.now < trial.until:
            return False
        count = self._late_delays.count.sum()
        if trial.too_slow > _FEW * count + 1:
            self.trial = None
        elif trial.arrived > _FEW * count + 1:
            self.trial = WindowTrial(trial.window, trial.period, self.now + trial.period)
        return self.trial is trial

    def to_come(self, arm: int, beside: int | None = None) -> float:
        """Estimate the ratio of an arm's late rewards still to come to those that have arrived.

        The estimate is the arm's recent traffic divided by its older traffic, where "recent" means
        within the mean delay plus two standard deviations. With `beside`, only the traffic that the
        arm shared with that rival counts.
        """
        count = self._late_delays.count.item(arm)
        if not (count and (mean := self._late_delays.total.item(arm) / count)):
            return 0.0
        lag = mean + 2 * math.sqrt(
            max(self._late_delays.squares.item(arm) / count - mean * mean, 0.0)
        )
        marks = [self._late_since - lag, self.now - lag, math.inf]
        counts = {one: self.decisions(one) for one in (arm, beside) if one is not None}
        forgotten, mature, whole = self._timeline.shared(counts, self.counted_through, marks)
        young = whole - mature
        return young / max(mature - forgotten, young / _MOST_TO_COME) if young > 0 else 0.0

    def decisions(self, arm: int) -> float:
        """Return the number of the arm's decisions that were counted or left out."""
        return float(self._losses.count.item(arm))

    def side(self, arm: int, weight: float) -> Side:
        """Return the weighted numbers of an arm's decisions that were kept and were left out."""
        left_out = self._losses.total.item(arm)
        kept = self.decisions(arm) - left_out
        return Side(
            kept=weight * kept,
            kept_squares=weight**2 * kept,
            left_out=weight * left_out,
            left_out_squares=weight**2 * left_out,
        )


class Timeline(Recorded):
    """Each arm's cumulative decisions over time, to tell how much of its traffic is recent.

    It has a point whenever an arm's decisions have grown by 15%.
    """

    _points: Stored[Floats]  # an arm, a time, and the arm's decisions by then

    def __init__(self) -> None:
        self._points = np.zeros((0, 3))
        self._next: dict[int, float] = {}

    def restore(self, record: Record) -> None:
        super().restore(record)
        self._next = {int(arm): _next_after(count) for arm, _, count in self._points.tolist()}

    def note(self, arm: int, time: float, count: float) -> None:
        """Add a point for the arm, if its count of decisions has grown enough since the last."""
        if count >= self._next.get(arm, 0):
            self._points = np.concatenate([self._points, [(arm, time, count)]])
            self._next[arm] = _next_after(count)

    def keep(self, arms: Ints) -> None:
        self._points = self._points[np.isin(self._points[:, 0], arms)]
        self._next = {arm: self._next[arm] for arm in arms.tolist() if arm in self._next}

    def shared(
        self, counts: Mapping[int, float], until: float, times: Sequence[float]
    ) -> list[float]:
        """Return how many decisions some arms had in common, cumulatively, by each of `times`.

        In each interval, the common number is the smallest that any of the arms got. `counts` has
        each arm's decisions up to the latest time, `until`.
        """
        curves = []
        for arm, count in counts.items():
            points = self._points[self._points[:, 0] == arm, 1:]
            curves.append(np.concatenate([[(0, 0)], points, [(until, count)]]).T)
        grid = np.concatenate([curve[0] for curve in curves])
        grid = np.union1d(grid, np.nextafter(grid, -np.inf))  # so that a burst stays a step
        steps = np.diff([np.interp(grid, *curve) for curve in curves], prepend=0).min(axis=0)
        traffic: list[float] = np.interp(times, grid, steps.cumsum()).tolist()
        return traffic


def _next_after(count: float) -> float:
    return _GROWTH * count + _LEAST_STEP


class Omissions(Recorded):
    """Running sums of the rewards that the statistics missed, used to check a lead for bias.

    A reward is missed if it comes late, if its decision already has one, or if its visitor was
    moved to another arm. Sums are kept by cause, for each arm and each pair of arms.
    """

    _by_arm: Stored[dict[Omission, Floats]]  # Σx and Σx²
    _by_pair: Stored[dict[Omission, Floats]]  # Σa·x and Σ(a·x)², by the two arms' slots
    moves_cost: Stored[bool]  # whether a unit's change of arm has ever cost a decision its reward

    def __init__(self, arms: Arms, slots: PairSlots) -> None:
        self._arms, self._slots = arms, slots
        self._by_arm, self._by_pair, self.moves_cost = {}, {}, False

    def note(self, cause: Omission, choice: Choice, amount: float) -> None:
        """Add the amount that one decision's reward missed to its arm's sums for this `cause`."""
        if cause not in self._by_arm:
            self._by_arm[cause] = np.zeros((len(self._arms), 2))
            self._by_pair[cause] = np.zeros((len(self._slots.arms), len(self._slots.arms), 2))
        self._by_arm[cause][choice.arm] += amount, amount * amount
        slot = self._slots.holding(choice.arm, choice.serial)
        if choice.propensities and slot is not None:
            factors = self._slots.factors(choice.propensities, choice.serial)
            terms, sums = amount * ratios_in(factors)[slot], self._by_pair[cause][slot]
            sums[:, 0] += terms
            sums[:, 1] += terms * terms

    def forget(self, cause: Omission) -> None:
        self._by_arm.pop(cause, None)
        self._by_pair.pop(cause, None)

    def grow(self) -> None:
        self._by_arm = {
            cause: np.pad(sums, ((0, 1), (0, 0))) for cause, sums in self._by_arm.items()
        }

    def open_slots(self, slots: list[int]) -> None:
        """Reset the pairwise sums in these rows and columns, which new arms have taken over."""
        self._by_pair = {cause: cleared(sums, slots) for cause, sums in self._by_pair.items()}

    def of_pair(self, slots: list[int], besides: list[int], weight: float) -> ByCause:
        """Return, by cause, the sums of late or lost rewards on each side of a comparison of arms.

        The comparison pools the pairs of arms at the indices (slots[k], besides[k]) of the pairwise
        arrays. The sums are scaled by `weight`.
        """
        return {
            cause: (
                _weighted(sums[slots, besides].sum(axis=0), weight),
                _weighted(sums[besides, slots].sum(axis=0), weight),
            )
            for cause, sums in self._by_pair.items()
            if cause != "moved" or self.moves_cost
        }

    def of_arms(self, arm: int, rival: int, weights: Sequence[float]) -> ByCause:
        """Return, by cause, the sums of two arms' late or lost rewards, scaled by `weights`."""
        return {
            cause: (_weighted(sums[arm], weights[0]), _weighted(sums[rival], weights[1]))
            for cause, sums in self._by_arm.items()
            if cause != "moved" or self.moves_cost
        }


def _weighted(sums: Floats, weight: float) -> Terms:
    return Terms(weight * sums.item(0), weight**2 * sums.item(1))
