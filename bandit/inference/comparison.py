"""A session's arms, compared pair by pair as its decisions are counted."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from bandit.arms.arm_set import Arms, OtherRewards
from bandit.arms.choice import Choice, Cohort, Revision
from bandit.arms.split import Split
from bandit.arms.tally import Sums
from bandit.inference.arrivals import Arrivals
from bandit.inference.baseline import Baseline
from bandit.inference.contrast import Contrast
from bandit.inference.frozen import FrozenFigures
from bandit.inference.increments import Increment, add_increments
from bandit.inference.means import adjusted_means
from bandit.inference.pair import Pair
from bandit.inference.pair_sums import PairSums
from bandit.inference.personalising import Personalising
from bandit.inference.segments import Segments
from bandit.inference.slots import MOST_COMPARED_ARMS, Slots
from bandit.inference.standings import Standings
from bandit.records import Recorded
from solvers.numerics.arrays import Floats, Ints


class _Evidence(Recorded):
    """The pair sums, and each arm's rewards that came with no probabilities."""

    stored: ClassVar[Mapping[str, str]] = {"pairs": "pairs", "unpaired": "unpaired"}

    def __init__(self, raw: Sums) -> None:
        self.raw = raw
        self.pairs = PairSums()
        self.unpaired = Sums(len(raw.count))
        self.fit: tuple[int, list[float], list[float]] = -1, [], []


class PairwiseComparison(Recorded):
    """Under a policy with no randomness it keeps no pairs, and its means are the raw ones."""

    stored: ClassVar[Mapping[str, str]] = {
        "slots": "slots",
        "baseline": "_baseline",
        "whole": "_whole",
        "faded": "_faded",
        "standings": "standings",
        "frozen": "_frozen",
        "arrivals": "arrivals",
        "segments": "segments",
        "personalising": "personalising",
    }

    def __init__(self, arms: Arms, alpha: float, randomised: bool) -> None:
        self._arms, self._family, self._alpha = arms, arms.family, alpha
        self.randomised = self.names_winners = randomised
        self.slots = Slots()
        self.arrivals = Arrivals(len(arms))
        self._baseline = Baseline(arms.family)
        self._whole = _Evidence(arms.tally)
        self._faded = _Evidence(arms.recent) if arms.recent else None
        self._all = [self._whole, self._faded] if self._faded else [self._whole]
        self.standings = Standings(self.slots, self.arrivals, self.pair)
        self._frozen = FrozenFigures()
        # A session that has either sets it, before any arm is admitted.
        self.segments: Segments | None = None
        self.personalising: Personalising | None = None

    @property
    def is_on(self) -> bool:
        return self.randomised and self._is_few

    @property
    def _is_few(self) -> bool:
        return len(self._arms.live) <= MOST_COMPARED_ARMS

    @property
    def has_pairs(self) -> bool:
        return bool(np.count_nonzero(self._whole.pairs["weight"]))

    def grow(self) -> None:
        """Make room for an arm that was added."""
        self.arrivals.grow()
        for evidence in self._all:
            evidence.unpaired.grow()
        for part in (self.segments, self.personalising):
            if part is not None:
                part.grow()

    def arms_changed(self, control: int, serial: int) -> None:
        """`serial` is that of the next decision."""
        arms = self._arms
        self.arrivals.note_active(arms.live if self._is_few else arms.live[:0])
        if self.is_on:
            self.admit(arms.live.tolist(), control, serial)
        self.slots.note_rivals([arm for arm in self.slots.arms if arms.active[arm]], len(arms.live))

    def admit(self, arms: Sequence[int], control: int, serial: int) -> None:
        """Give these arms sums, for the decisions from `serial` on."""
        if not (new := [arm for arm in arms if arm not in self.slots.of]):
            return
        if self.segments is not None:
            self.segments.catch_up()
        slots = self.slots.spare(len(new), self._arms, control)
        for slot in slots:
            if slot < len(self.slots.arms) and self._whole.pairs["kept"][slot].any():
                leaving = self.slots.arms[slot]
                (count,), (mean,) = self.means(np.array([leaving]))
                self._frozen.keep(leaving, count, mean, control, self.contrast(leaving, control))
        self._frozen.drop(new)
        self.slots.assign(slots, new, serial)
        for evidence in self._all:
            evidence.pairs.open_slots(slots)
        self.standings.open_slots(slots)
        if self.segments is not None:
            self.segments.open_slots(slots)

    def next_cut(self, serial: int) -> int:
        """The decisions from `serial` up to this one can be counted together."""
        return self.slots.next_cut(serial, self._baseline.next_cut(serial))

    def count(self, cohorts: Sequence[Cohort]) -> None:
        by_split: dict[Split, list[Cohort]] = {}
        size = total = 0.0
        for cohort in cohorts:
            choice, _, rewards = cohort
            self.arrivals.count(cohort)
            if choice.split:
                by_split.setdefault(choice.split, []).append(cohort)
            if rewards:
                size, total = size + rewards.size, total + rewards.total
                if _is_unpaired(choice):
                    self.add_unpaired(choice.arm, rewards.size, rewards.total)
        served = {cohort.choice.arm for cohort in cohorts}
        if self._is_few:
            self.arrivals.note_traffic(served)
        if by_split and self.randomised:
            serial = cohorts[0].choice.serial
            baseline = self._baseline.at(serial, size, total) if size else 0.0
            for split, alike in by_split.items():
                self._add(split, serial, [Increment.of(each, baseline) for each in alike], 1.0)
            if self.names_winners:
                self.standings.update(self._whole.pairs, self._alpha, served)
        self._baseline.learn(size, total)

    def revise(self, revision: Revision, delay: float) -> None:
        """With the decision's own probabilities and baseline, so that it is as if in time."""
        choice, (count, total) = revision.choice, revision.change
        self.arrivals.revise(revision, delay)
        if _is_unpaired(choice):
            self.add_unpaired(choice.arm, count, total, revision.weight)
        if choice.split and self.randomised:
            baseline = self._baseline.at(choice.serial, 1, revision.new or 0.0)
            increment = Increment.revising(revision, baseline)
            self._add(choice.split, choice.serial, [increment], revision.weight)
            if self.names_winners:
                self.standings.update(self._whole.pairs, self._alpha, {choice.arm})
        self._baseline.learn(count, total)
        if self.segments is not None:
            self.segments.revise(revision)

    def add_unpaired(self, arm: int, count: float, total: float, weight: float = 1.0) -> None:
        """`weight` is what is left of these rewards in the faded sums."""
        self._whole.unpaired.amend(arm, count, total)
        if self._faded:
            self._faded.unpaired.amend(arm, count, total, weight)

    def fade(self, factor: float) -> None:
        if self._faded:
            self._faded.pairs.fade(factor)
            self._faded.unpaired.fade(factor)

    def forget_late(self) -> None:
        """What late rewards put in doubt must be proven anew."""
        self.standings.drop_doubted()
        self.arrivals.forget_late()
        for evidence in self._all:
            evidence.pairs.forget_late()

    def _add(
        self, split: Split, serial: int, increments: Sequence[Increment], weight: float
    ) -> None:
        factors, is_open_ended = self.slots.factors(split, serial), not self._family.is_bounded
        for evidence in self._all:
            left = 1.0 if evidence is self._whole else weight
            add_increments(
                evidence.pairs, factors, increments, self.slots, serial, is_open_ended, left
            )
        if self.personalising:
            self.personalising.add(split, increments)

    def pair(self, arm: int, rival: int, remembered: bool = False) -> Pair | None:
        """None if one of them has no sums. `remembered` is the pair as the policy sees it."""
        slot, beside = self.slots.of.get(arm), self.slots.of.get(rival)
        if slot is None or beside is None:
            return None
        sums, arrivals = self._all[-1 if remembered else 0].pairs, self.arrivals
        return Pair(
            sums.side(slot, beside),
            sums.side(beside, slot),
            (sums.largest_step.item(slot, beside), sums.largest_step.item(beside, slot)),
            lambda: (arrivals.to_come(arm, rival), arrivals.to_come(rival, arm)),
            self._family,
            self._alpha / (2 * self.slots.rivals.item(slot, beside)),
        )

    def pooled_pair(self, pairs: Sequence[tuple[int, int]], level: float) -> Pair | None:
        """These pairs of an arm and its rival as one. No arm may be in two of them."""
        held = [pair for pair in pairs if all(arm in self.slots.of for arm in pair)]
        if not held:
            return None
        slots, besides = ([self.slots.of[pair[side]] for pair in held] for side in (0, 1))
        own, own_step = self._whole.pairs.pooled(slots, besides)
        rival, rival_step = self._whole.pairs.pooled(besides, slots)

        def to_come() -> tuple[float, float]:
            owed = self.arrivals.to_come
            return min(owed(*pair) for pair in held), max(owed(*pair[::-1]) for pair in held)

        return Pair(own, rival, (own_step, rival_step), to_come, self._family, level)

    def within(self, segment: int, alpha: float) -> "tuple[Arms, PairwiseComparison]":
        """The arms and their comparison in a segment, for reading."""
        assert self.segments is not None
        arms = OtherRewards(self._arms, self._family, self.segments.tally(segment))
        part = PairwiseComparison(arms, alpha, self.randomised)
        part.slots, part._whole.pairs = self.slots, self.segments.pairs(segment)
        return arms, part

    def remembers_beating(self, arm: int, rival: int) -> bool:
        """Whether the arm has beaten the rival, as a policy that may forget sees it."""
        if self._faded is None:
            return self.standings.has_beaten(arm, rival)
        pair = self.pair(arm, rival, remembered=True)
        return pair is not None and pair.is_ahead(pair.allowance)

    def contrast(self, arm: int, rival: int) -> Contrast | None:
        pair = self.pair(arm, rival)
        return pair.contrast() if pair else self._frozen.contrast(arm, rival)

    def means(self, among: Ints, remembered: bool = False) -> tuple[Floats, Floats]:
        """Effective counts and adjusted means, into which unpaired rewards are pooled by count.

        A lone arm has its raw mean. No count, mean 0.
        """
        evidence = self._all[-1 if remembered else 0]
        counts, totals = evidence.raw.count[among], evidence.raw.total[among]
        if self.is_on:
            if evidence.fit[0] != evidence.pairs.version:
                fitted_counts, fitted = adjusted_means(evidence.pairs, self._family)
                evidence.fit = evidence.pairs.version, fitted_counts.tolist(), fitted.tolist()
            (_, paired, means), unpaired = evidence.fit, evidence.unpaired
            for place, arm in enumerate(among.tolist()):
                if (slot := self.slots.of.get(arm)) is None:
                    if frozen := self._frozen.mean(arm):
                        counts[place], totals[place] = frozen[0], frozen[0] * frozen[1]
                elif count := min(paired[slot], counts.item(place)):
                    counts[place] = count + unpaired.count.item(arm)
                    totals[place] = count * means[slot] + unpaired.total.item(arm)
        return self._arms.as_means(counts, totals)


def _is_unpaired(choice: Choice) -> bool:
    """It was sampled, but from a split that was not logged."""
    return choice.split is None and choice.probability < 1
