"""The sums of one outcome: each arm's own, and those that compare the arms pair by pair."""

from collections.abc import Sequence

import numpy as np

from bandit.arms.arm_set import Arms
from bandit.arms.choice import Choice, Cohort, Propensities, Revision
from bandit.inference.arrivals import Arrivals
from bandit.inference.baseline import Baseline
from bandit.inference.contrast import Contrast, FrozenFigures
from bandit.inference.means import adjusted_means
from bandit.inference.pair import Pair
from bandit.inference.pair_sums import Increment, PairSums
from bandit.inference.personalising import Personalising
from bandit.inference.segments import Segments
from bandit.inference.slots import MOST_COMPARED_ARMS, Slots
from bandit.inference.standings import Standings
from bandit.records import Recorded, Stored
from bandit.rewards.families import RewardFamily
from bandit.rewards.totals import FORGOTTEN, Sums, Tally, Totals
from solvers.numerics.arrays import Floats, Ints


class _Memory(Recorded):
    """The pair sums, and each arm's rewards that came with no probabilities."""

    pairs: Stored[PairSums]
    unpaired: Stored[Sums]

    def __init__(self, raw: Sums) -> None:
        self.raw = raw
        self.pairs = PairSums()
        self.unpaired = Sums(len(raw.count))
        self.fit: tuple[int, list[float], list[float]] = -1, [], []


class Evidence(Recorded):
    """All that the counted values of one outcome say about the arms.

    Under a policy with no randomness it keeps no pairs, and its means are the raw ones.
    """

    tally: Stored[Tally]
    recent: Stored[Sums | None]  # the counts and sums as they fade, under a `half_life`
    updates: Stored[float]  # rewards counted or revised so far: the clock of policies' caches
    slots: Stored[Slots]
    _baseline: Stored[Baseline]
    _whole: Stored[_Memory]
    _faded: Stored[_Memory | None]
    standings: Stored[Standings]
    _frozen: Stored[FrozenFigures]
    arrivals: Stored[Arrivals]
    segments: Stored[Segments | None]
    personalising: Stored[Personalising | None]

    def __init__(
        self, arms: Arms, family: RewardFamily, alpha: float, randomised: bool, fades: bool = False
    ) -> None:
        self.arms, self.family, self.alpha = arms, family, alpha
        self.randomised = self.names_winners = randomised
        self.tally, self.recent = Tally(len(arms)), Sums(len(arms)) if fades else None
        self.updates = 0.0
        self.slots = Slots()
        self.arrivals = Arrivals(len(arms))
        self._baseline = Baseline(family)
        self._whole = _Memory(self.tally)
        self._faded = _Memory(self.recent) if self.recent else None
        self._all = [self._whole, self._faded] if self._faded else [self._whole]
        self.standings = Standings(self.slots, self.arrivals, self.pair)
        self._frozen = FrozenFigures()
        # A session that has either sets it, before any arm is admitted.
        self.segments = None
        self.personalising = None

    @property
    def compares_pairs(self) -> bool:
        """Whether the active arms have pair sums."""
        return self.randomised and self._is_few

    @property
    def _is_few(self) -> bool:
        return len(self.arms.live) <= MOST_COMPARED_ARMS

    @property
    def has_pairs(self) -> bool:
        return bool(np.count_nonzero(self._whole.pairs["weight"]))

    def grow(self) -> None:
        """Make room for an arm that was added."""
        self.arrivals.grow()
        for memory in self._all:
            memory.raw.grow()
            memory.unpaired.grow()
        for part in (self.segments, self.personalising):
            if part is not None:
                part.grow()

    def arms_changed(self, control: int, serial: int) -> None:
        """Follow a change of the arms, which holds from the decision `serial` on."""
        arms = self.arms
        self.arrivals.note_active(arms.live if self._is_few else arms.live[:0])
        if self.compares_pairs:
            self.admit(arms.live.tolist(), control, serial)
        self.slots.note_rivals([arm for arm in self.slots.arms if arms.active[arm]], len(arms.live))

    def admit(self, arms: Sequence[int], control: int, serial: int) -> None:
        """Give these arms sums, for the decisions from `serial` on."""
        if not (new := [arm for arm in arms if arm not in self.slots.of]):
            return
        if self.segments is not None:
            self.segments.catch_up()
        slots = self.slots.spare(len(new), self.arms, control)
        for slot in slots:
            if slot < len(self.slots.arms) and self._whole.pairs["kept"][slot].any():
                leaving = self.slots.arms[slot]
                (count,), (mean,) = self.means(np.array([leaving]))
                self._frozen.keep(leaving, count, mean, control, self.contrast(leaving, control))
        self._frozen.drop(new)
        self.slots.assign(slots, new, serial)
        for memory in self._all:
            memory.pairs.open_slots(slots)
        self.standings.open_slots(slots)
        if self.segments is not None:
            self.segments.open_slots(slots)

    def next_cut(self, serial: int) -> int:
        """The decisions from `serial` up to this one can be counted together."""
        return self.slots.next_cut(serial, self._baseline.next_cut(serial))

    def count(self, cohorts: Sequence[Cohort]) -> None:
        """Add a batch of decisions, which must end before the `next_cut` after its first."""
        for choice, _, rewards in cohorts:
            if rewards:
                self._add_own(choice.arm, rewards)
        self.compare(cohorts)

    def add_outside(self, arm: int, rewards: Totals) -> None:
        """Add rewards of pulls that were made outside the session."""
        self._add_own(arm, rewards)
        self.add_unpaired(arm, rewards.size, rewards.total)

    def _add_own(self, arm: int, rewards: Totals) -> None:
        self.updates += rewards.size
        self.tally.add(arm, rewards)
        if self.recent:
            self.recent.amend(arm, rewards.size, rewards.total)

    def compare(self, cohorts: Sequence[Cohort]) -> None:
        """Add such a batch to all the sums but the arms' own."""
        by_split: dict[Propensities, list[Cohort]] = {}
        size = total = 0.0
        for cohort in cohorts:
            choice, _, rewards = cohort
            self.arrivals.count(cohort)
            if choice.propensities:
                by_split.setdefault(choice.propensities, []).append(cohort)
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
                self.standings.update(self._whole.pairs, self.alpha, served)
        self._baseline.learn(size, total)

    def revise(self, revision: Revision, delay: float) -> None:
        """Replace what was counted for a decision, whose new reward took `delay` seconds."""
        self.updates += 1
        self.tally.replace(revision.choice.arm, revision.old, revision.new)
        if self.recent:
            self.recent.amend(revision.choice.arm, *revision.change, revision.weight)
        self.compare_revised(revision, delay)

    def compare_revised(self, revision: Revision, delay: float) -> None:
        """Revise all the sums but the arms' own, with the decision's own chances and baseline."""
        choice, (count, total) = revision.choice, revision.change
        self.arrivals.revise(revision, delay)
        if _is_unpaired(choice):
            self.add_unpaired(choice.arm, count, total, revision.weight)
        if choice.propensities and self.randomised:
            baseline = self._baseline.at(choice.serial, 1, revision.new or 0.0)
            increment = Increment.revising(revision, baseline)
            self._add(choice.propensities, choice.serial, [increment], revision.weight)
            if self.names_winners:
                self.standings.update(self._whole.pairs, self.alpha, {choice.arm})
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
            self._faded.raw.fade(factor)
            self._faded.pairs.fade(factor)
            self._faded.unpaired.fade(factor)

    def note_time(self, now: float) -> bool:
        """Move the clock on, and say whether that ended or renewed the trial of a new window."""
        self.arrivals.now, trial = now, self.arrivals.trial
        if trial and self.arrivals.is_cured():
            self._forget_late()
        return self.arrivals.trial is not trial

    def _forget_late(self) -> None:
        """Drop the record of late rewards. What they put in doubt must be proven anew."""
        self.standings.drop_doubted()
        self.arrivals.forget_late()
        for memory in self._all:
            memory.pairs.forget_late()

    def _add(
        self, split: Propensities, serial: int, increments: Sequence[Increment], weight: float
    ) -> None:
        is_open_ended = not self.family.is_bounded
        for memory in self._all:
            left = 1.0 if memory is self._whole else weight
            self.slots.add(memory.pairs, split, serial, increments, is_open_ended, left)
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
            self.family,
            self.alpha / (2 * self.slots.rivals.item(slot, beside)),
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

        return Pair(own, rival, (own_step, rival_step), to_come, self.family, level)

    def within(self, segment: int, alpha: float) -> "Evidence":
        """Return the evidence of one segment of the visitors, for reading."""
        assert self.segments is not None
        part = Evidence(self.arms, self.family, alpha, self.randomised)
        part.tally = part._whole.raw = self.segments.tally(segment)
        part.slots, part._whole.pairs = self.slots, self.segments.pairs(segment)
        return part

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
        memory = self._all[-1 if remembered else 0]
        counts, totals = memory.raw.count[among], memory.raw.total[among]
        if self.compares_pairs:
            if memory.fit[0] != memory.pairs.version:
                fitted_counts, fitted = adjusted_means(memory.pairs, self.family)
                memory.fit = memory.pairs.version, fitted_counts.tolist(), fitted.tolist()
            (_, paired, means), unpaired = memory.fit, memory.unpaired
            for place, arm in enumerate(among.tolist()):
                if (slot := self.slots.of.get(arm)) is None:
                    if frozen := self._frozen.mean(arm):
                        counts[place], totals[place] = frozen[0], frozen[0] * frozen[1]
                elif count := min(paired[slot], counts.item(place)):
                    counts[place] = count + unpaired.count.item(arm)
                    totals[place] = count * means[slot] + unpaired.total.item(arm)
        return self._as_means(counts, totals)

    def raw_means(self) -> tuple[Floats, Floats]:
        """Return every arm's count and raw mean, faded if the policy forgets. No count, mean 0."""
        if self.recent:
            return self._as_means(self.recent.count, self.recent.total)
        return self.tally.count, self.tally.total / np.maximum(self.tally.count, 1)

    def _as_means(self, counts: Floats, totals: Floats) -> tuple[Floats, Floats]:
        counts = counts * (counts > FORGOTTEN)
        means = totals / np.maximum(counts, FORGOTTEN)
        # A correction of faded sums can overshoot, as rewards from outside fade them too.
        return counts, self.family.clip_each(means) * (counts > 0)


def _is_unpaired(choice: Choice) -> bool:
    """It was sampled, but from a split that was not logged."""
    return choice.propensities is None and choice.probability < 1
