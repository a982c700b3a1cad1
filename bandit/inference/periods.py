"""Sums that compare two arms in each period of time, with every visitor weighted alike.

Pair sums weight a visitor by the arms' overlap, which shrinks once one of them leads. That is
sharpest for the traffic so far, but advice is about the traffic to come. So for each period and
each pair (i, j), over the decisions that could have chosen either:

    d = Σ(y − c)·([A = i]/pᵢ − [A = j]/pⱼ)      v = the sum of those terms' squares
    h = Σ(1/pᵢ + 1/pⱼ)                          n = the number of those decisions

d/n estimates the difference of the means. Its standard error is √max(v, σ²·h)/n, with σ² the mean
of all arms' (y − c)²: by v alone, a rival with few rewards would look certain.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from bandit.arms.choice import Propensities
from bandit.fields import HOUR, WEEK
from bandit.inference.pair_slots import PairSlots
from bandit.inference.pair_sums import Increment
from bandit.records import Recorded, Stored
from solvers.numerics.arrays import Flags, Floats, Ints

_MOST_PERIODS, _FEWEST_PERIODS = 48, 12
_MOST_CELLS = 12_000  # periods × pairs: many arms get fewer periods, so that the state stays small
_PERIODS_IN_DURATION = 32
_SHORTEST = 1e-3  # seconds
_LEAST_CHANCE = 1e-9  # below it, an arm is as good as not offered
_UNSET = 1e300  # beyond any time

_START, _END, _FIRST_SERIAL, _DECISIONS, _SQUARES = range(5)
_D, _V, _H, _N = range(4)
_MIRROR = np.array([-1.0, 1.0, 1.0, 1.0])  # what the second arm's terms are multiplied by


class Difference(NamedTuple):
    """The difference of two arms' means over a stretch of time, with its standard error."""

    difference: float
    error: float


class _Run(Recorded):
    """A buffer of per-arm sums for the latest decisions that share a period and a traffic split.

    Adding them to every pair of arms at once is far cheaper than adding each decision.
    """

    period: Stored[int]
    chances: Stored[list[float]]  # by slot, as are the next two
    surprises: Stored[list[float]]  # Σ(y − c)
    squares: Stored[list[float]]
    count: Stored[float]

    def __init__(self) -> None:
        self.begin(0, [])

    def begin(self, period: int, chances: list[float]) -> None:
        self.period, self.chances, self.count = period, chances, 0.0
        self.surprises, self.squares = [0.0] * len(chances), [0.0] * len(chances)
        self.split: Propensities | None = None  # one that is known to have these chances

    def is_offered(self, firsts: Ints, seconds: Ints) -> Flags:
        """Return, for each pair of arms, whether both had a chance of being chosen."""
        is_offered = np.array(self.chances) >= _LEAST_CHANCE
        both: Flags = is_offered[firsts] & is_offered[seconds]
        return both

    def sums(self, firsts: Ints, seconds: Ints) -> Floats:
        """Return, for each pair of arms, the four sums that estimate their difference in mean.

        They are the inverse-propensity-weighted difference (d), its terms' squares (v), the inverse
        probabilities (h) and the number of decisions (n).
        """
        weights = 1 / np.maximum(self.chances, _LEAST_CHANCE)
        terms = np.empty((len(weights), 4))
        terms[:, _D], terms[:, _V] = weights * self.surprises, weights**2 * self.squares
        terms[:, _H], terms[:, _N] = weights * self.count, self.count / 2
        sums: Floats = terms[firsts] + _MIRROR * terms[seconds]
        sums[~self.is_offered(firsts, seconds)] = 0
        return sums


class Periods(Recorded):
    """Sums that compare each pair of arms in each period of time, to show how a lead changes.

    A new period lasts an hour at most. Older neighbours are merged, so that their number is
    bounded. A query that covers part of a period gets a proportional part of its sums.
    """

    # By period: its start and end, its first serial, and all its decisions with their Σ(y − c)².
    _periods: Stored[Floats]
    _sums: Stored[Floats]  # by period and pair: d, v, h and n. See `_place` for the pairs' order
    _run: Stored[_Run]  # which those do not hold yet
    _met: Stored[Floats]  # by pair: the time of its first decision
    latest: Stored[float]  # the time of the latest counted decision

    def __init__(self, slots: PairSlots) -> None:
        self._slots = slots
        self._periods, self._sums, self._met = np.zeros((0, 5)), np.zeros((0, 0, 4)), np.zeros(0)
        self._run, self.latest = _Run(), 0.0
        self.length = HOUR  # of a new period

    def set_length_for(self, duration: float) -> None:
        """Make new periods short enough to resolve a test that lasts `duration` seconds."""
        self.length = max(min(duration / _PERIODS_IN_DURATION or HOUR, HOUR), _SHORTEST)

    def next_cut(self, time: float) -> float:
        """Return the end of the period that would contain this time."""
        return (time // self.length + 1) * self.length

    def open_slots(self, slots: list[int]) -> None:
        """Reset the sums of all pairs in these rows and columns, which new arms have taken."""
        self._end_run()
        firsts, seconds = _pairs(len(self._slots.arms))
        added = len(firsts) - len(self._met)
        self._sums = np.pad(self._sums, ((0, 0), (0, added), (0, 0)))
        self._met = np.pad(self._met, (0, added))
        is_new = np.isin(firsts, slots) | np.isin(seconds, slots)
        self._sums[:, is_new], self._met[is_new] = 0, _UNSET

    def advance(self, serial: int, time: float) -> None:
        """Move on to a batch of decisions, and start a new period if the last one has ended.

        `serial` and `time` are those of the batch's first decision.
        """
        if time < self.latest - HOUR:  # the clock was ahead, and has been set back
            np.minimum(self._periods[:, :_FIRST_SERIAL], time, out=self._periods[:, :_FIRST_SERIAL])
            self._met[(self._met > time) & (self._met != _UNSET)] = self.latest = time
        self.latest = max(time, self.latest) if len(self._periods) else time
        if len(self._periods) and time < self._periods.item(-1, _END):
            return
        self._end_run()
        most = min(max(_MOST_CELLS // max(len(self._met), 1), _FEWEST_PERIODS), _MOST_PERIODS)
        while len(self._periods) >= most:
            self._merge()
        self._periods = np.vstack([self._periods, (time, self.next_cut(time), serial, 0, 0)])
        self._sums = np.concatenate([self._sums, np.zeros((1, *self._sums.shape[1:]))])

    def _merge(self) -> None:
        """Merge the two adjacent time periods that are shortest together, relative to their age."""
        starts, ends = self._periods[:-1, _START], self._periods[1:, _END]
        at = int(((ends - starts) / (np.maximum(self.latest - ends, 0) + WEEK)).argmin())
        self._periods[at, _END] = ends[at]
        self._periods[at, _DECISIONS:] += self._periods[at + 1, _DECISIONS:]
        self._sums[at] += self._sums[at + 1]
        self._periods = np.delete(self._periods, at + 1, axis=0)
        self._sums = np.delete(self._sums, at + 1, axis=0)

    def add(self, split: Propensities | None, serial: int, increments: Sequence[Increment]) -> None:
        """Add rewards, or a correction of one, to the period in which their decisions were made.

        They must share one traffic split.
        """
        period = len(self._periods) - 1
        if serial < self._periods.item(period, _FIRST_SERIAL):
            period = max(int(self._periods[:, _FIRST_SERIAL].searchsorted(serial, "right")) - 1, 0)
        run = self._run_for(split, serial, period) if split and len(self._met) else None
        count = squares = 0.0
        for arm, side, _ in increments:
            count, squares = count + side.kept, squares + side.squares
            if run and (slot := self._slots.holding(arm, serial)) is not None:
                run.surprises[slot] += side.surprise
                run.squares[slot] += side.squares
        if run:
            run.count += count
        self._periods[period, _DECISIONS] += count
        self._periods[period, _SQUARES] += squares

    def _run_for(self, split: Propensities, serial: int, period: int) -> _Run:
        """Return the buffer for decisions of this traffic split and period, flushing any other."""
        run, is_settled = self._run, serial >= self._slots.settled_from
        if split is run.split and period == run.period and is_settled:
            return run
        chances = self._slots.probabilities(split, serial).tolist()
        if (period, chances) != (run.period, run.chances):
            self._end_run()
            run.begin(period, chances)
            is_last = period == len(self._periods) - 1
            since = self.latest if is_last else self._periods.item(period, _START)
            np.minimum(self._met, since, out=self._met, where=run.is_offered(*_pairs(len(chances))))
        run.split = split if is_settled else None
        return run

    def _end_run(self) -> None:
        if (run := self._run).chances:
            self._sums[run.period] += run.sums(*_pairs(len(run.chances)))
            run.begin(0, [])

    def _sums_of(self, place: int) -> Floats:
        """Return the sums that compare one pair of arms, with a row for each period of time.

        They include the decisions that are still buffered.
        """
        sums = self._sums[:, place].copy()
        if (run := self._run).chances:
            firsts, seconds = _pairs(len(run.chances))
            sums[run.period] += run.sums(firsts[[place]], seconds[[place]])[0]
        return sums

    def start(self, pair: tuple[int, int] | None) -> float:
        """Return the time of the first decision in which both arms of a pair could be chosen.

        If `pair` is None, it is the time of the very first decision. If there has been no such
        decision, it is the latest time seen.
        """
        if pair is None:
            return self._periods.item(0, _START) if len(self._periods) else self.latest
        place = self._place(*pair)
        return self.latest if place is None else min(self._met.item(place), self.latest)

    def decisions(self, pair: tuple[int, int] | None, times: Floats) -> Floats:
        """Count the decisions since each of `times` in which both arms of `pair` could be chosen.

        If `pair` is None, every decision counts.
        """
        place = None if pair is None else self._place(*pair)
        counts = self._periods[:, _DECISIONS] if place is None else self._sums_of(place)[:, _N]
        found: Floats = self._parts_after(times, self.start(pair)) @ counts
        return found

    def stretch(self, arm: int, rival: int, start: float, end: float = math.inf) -> Difference:
        """Estimate the arm's mean less the rival's, between the times `start` and `end`."""
        if (place := self._place(arm, rival)) is None:
            return Difference(0.0, math.inf)
        after = self._parts_after(np.array([start, end]), self.start((arm, rival)))
        parts = after[0] - after[1]
        difference, squares, inverses, count = (parts @ self._sums_of(place)).tolist()
        decisions, all_squares = (parts @ self._periods[:, _DECISIONS:]).tolist()
        if min(count, decisions) < 1:
            return Difference(0.0, math.inf)
        variance = max(squares, all_squares / decisions * inverses, 0.0)
        sign = 1 if self._slots.of[arm] > self._slots.of[rival] else -1
        return Difference(sign * difference / count, math.sqrt(variance) / count)

    def _parts_after(self, times: Floats, first: float) -> Floats:
        """Return a times × periods matrix of the fraction of each period that follows each time.

        A period's decisions are taken to be spread evenly over it, with none before `first`.
        """
        starts = np.maximum(self._periods[:, _START], first)
        ends = np.maximum(np.minimum(self._periods[:, _END], self.latest), starts)
        parts = (ends - times[:, None]) / np.maximum(ends - starts, _SHORTEST**2)
        return np.where(times[:, None] <= starts, 1.0, np.maximum(parts, 0.0))

    def _place(self, arm: int, rival: int) -> int | None:
        """Return the index of two arms' pair in the per-pair arrays, or None if it is not tracked.

        Pairs are in lower-triangle order, (1, 0), (2, 0), (2, 1), …, so new arms' pairs come last.
        """
        if arm not in self._slots.of or rival not in self._slots.of:
            return None
        second, first = sorted((self._slots.of[arm], self._slots.of[rival]))
        return first * (first - 1) // 2 + second


@cache
def _pairs(slots: int) -> tuple[Ints, Ints]:
    """Return the indices (i, j), with i > j, of every pair among `slots` arms, as two arrays."""
    firsts, seconds = np.tril_indices(slots, -1)
    return firsts, seconds
