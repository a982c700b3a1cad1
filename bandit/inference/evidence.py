"""All the running statistics of one outcome: each arm's own, and those of each pair of arms."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from bandit.arms.arm_set import MOST_COMPARED_ARMS, Arms
from bandit.arms.choice import Choice, Cohort, Cut, Propensities, Revision
from bandit.inference.arrivals import Arrivals, Omissions
from bandit.inference.baseline import Baseline, Effects
from bandit.inference.contrast import Contrast, FrozenFigures
from bandit.inference.covariates import Covariates
from bandit.inference.doubt import Omission, Omitted
from bandit.inference.drift import DriftDetector
from bandit.inference.means import adjusted_means
from bandit.inference.pair import Pair
from bandit.inference.pair_slots import PairSlots
from bandit.inference.pair_sums import Increment, PairSums
from bandit.inference.periods import Periods
from bandit.inference.policy_value import PersonalisationSums
from bandit.inference.segments import SegmentSums
from bandit.inference.standings import Standings
from bandit.records import Recorded, Stored
from bandit.rewards.spec import OutcomeSpec
from bandit.rewards.totals import FORGOTTEN, Sums, Tally, Totals
from solvers.numerics.arrays import Floats, Ints


class _Memory(Recorded):
    """The sums from which the arms' adjusted means are found, either all-time or discounted.

    It holds the pairwise sums, and the sums of rewards whose arm probabilities are unknown.
    """

    pairs: Stored[PairSums]
    unpaired: Stored[Sums]

    def __init__(self, raw: Sums) -> None:
        self.raw = raw
        self.pairs = PairSums()
        self.unpaired = Sums(len(raw.count))
        self.fit: tuple[int, list[float], list[float]] = -1, [], []


class Evidence(Recorded):
    """The running statistics of one reward or metric, from which the arms are compared.

    It has each arm's own sums, and under a randomised policy, weighted sums for each pair of arms.
    Per-segment and CUPED sums are added separately, by `count_details`, since no policy needs them
    at once.
    """

    tally: Stored[Tally]
    recent: Stored[Sums | None]  # the discounted counts and sums, under a `half_life`
    updates: Stored[float]  # rewards counted or revised so far: the clock of policies' caches
    slots: Stored[PairSlots]
    _baseline: Stored[Baseline]
    _whole: Stored[_Memory]
    _faded: Stored[_Memory | None]
    standings: Stored[Standings]
    _frozen: Stored[FrozenFigures]
    arrivals: Stored[Arrivals]
    _omissions: Stored[Omissions]
    periods: Stored[Periods]
    drift: Stored[DriftDetector]
    _next_serial: Stored[int]
    covariates: Stored[Covariates | None]
    segments: Stored[SegmentSums | None]
    personalising: Stored[PersonalisationSums | None]

    def __init__(
        self,
        arms: Arms,
        spec: OutcomeSpec,
        alpha: float,
        randomised: bool,
        fades: bool = False,
        first: int = 0,
    ) -> None:
        """Create empty statistics for one reward or metric, counted from decision `first` on."""
        self.arms, self.spec, self.family, self.alpha = arms, spec, spec.family, alpha
        self.randomised = self.names_winners = randomised
        self.tally, self.recent = Tally(len(arms)), Sums(len(arms)) if fades else None
        self.updates = 0.0
        self.slots = PairSlots()
        self.arrivals = Arrivals(len(arms))
        self._baseline = Baseline(spec.family, spec.sign, first)
        self._whole = _Memory(self.tally)
        self._faded = _Memory(self.recent) if self.recent else None
        self._all = [self._whole, self._faded] if self._faded else [self._whole]
        self.standings = Standings(self.slots, self.arrivals, self.pair)
        self._frozen = FrozenFigures()
        self._omissions = Omissions(arms, self.slots)
        self.periods = Periods(self.slots)
        self.drift = DriftDetector(self.tally, spec.sign)
        self._next_serial = first
        # A session that has any of these sets it, before any arm is admitted.
        self.covariates = self.segments = self.personalising = None

    @property
    def sign(self) -> int:
        """The direction of the goal: 1 if higher values are better, and −1 if lower ones are."""
        return self.spec.sign

    def merits(self, means: Floats) -> Floats:
        """Orient the means so that the highest is the best, mirroring them if lower is better."""
        return means if self.spec.sign > 0 else self.family.mirrored(means)

    @property
    def compares_pairs(self) -> bool:
        """Whether arms are compared pair by pair, which needs a random policy and few arms."""
        return self.randomised and self.arms.are_few

    @property
    def has_pairs(self) -> bool:
        """Whether any decision has yet contributed to a direct comparison of two arms."""
        return bool(np.count_nonzero(self._whole.pairs["weight"]))

    def grow(self) -> None:
        """Extend every per-arm statistic with an empty entry for a new arm."""
        for memory in self._all:
            memory.raw.grow()
            memory.unpaired.grow()
        for part in (self.arrivals, self._omissions, self.drift, self.segments, self.personalising):
            if part is not None:
                part.grow()

    def arms_changed(self, control: int, serial: int) -> None:
        """Update the statistics after arms were added or retired, from decision `serial` on."""
        arms = self.arms
        self.arrivals.note_active(arms.live if self.arms.are_few else arms.live[:0])
        if self.compares_pairs:
            self.admit(arms.live.tolist(), control, serial)
        elif self.randomised and len(arms.live) == MOST_COMPARED_ARMS + 1 and self.has_pairs:
            self.drift.restart(serial)  # drift was not tracked while pairs were compared
        self.slots.note_rivals([arm for arm in self.slots.arms if arms.active[arm]], len(arms.live))

    def admit(self, arms: Sequence[int], control: int, serial: int) -> None:
        """Start comparing these arms pair by pair, from decision number `serial` on.

        Arms that are compared already are skipped. A retired arm may have to give up its place in
        the sums, and its last mean and lift are then saved.
        """
        if not (new := [arm for arm in arms if arm not in self.slots.of]):
            return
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
        for part in (self.standings, self._omissions, self.periods, self.segments):
            if part is not None:
                part.open_slots(slots)

    def next_cut(self, choice: Choice) -> Cut:
        """Return the decision number and time that end a batch which starts with this decision."""
        serial = self.slots.next_cut(choice.serial, self._baseline.next_cut(choice.serial))
        return serial, self.periods.next_cut(choice.time)

    def count(self, cohorts: Sequence[Cohort], until: float) -> None:
        """Add a batch of rewards to the arms' own sums and to the sums that compare them.

        `until` is the time of the batch's last decision. `count_details` adds the rest.
        """
        for choice, _, rewards in cohorts:
            if rewards:
                self._add_own(choice.arm, rewards)
        self.compare(cohorts, until)

    @property
    def has_details(self) -> bool:
        """Whether statistics are also kept by visitor attribute: for segments, or for CUPED."""
        return self.covariates is not None or self.segments is not None

    def count_details(self, cohorts: Sequence[Cohort]) -> None:
        """Add a batch of rewards to the per-segment sums and the CUPED regression.

        The batch must already have been passed to `count`.
        """
        if self.segments is not None:
            self.segments.count(cohorts, self._effects)
        if self.covariates:
            self.covariates.learn(cohorts)

    @property
    def _effects(self) -> Effects | None:
        return self.covariates.effect if self.covariates else None

    def add_outside(
        self, arm: int, rewards: Totals, faded: tuple[float, float] | None = None
    ) -> None:
        """Add rewards that were collected outside the session, and so have no probabilities.

        `faded` is their count and sum after any discounting.
        """
        self._add_own(arm, rewards, faded)
        self._whole.unpaired.amend(arm, rewards.size, rewards.total)
        if self._faded:
            self._faded.unpaired.amend(arm, *(faded or rewards[:2]))
        if not self.compares_pairs:
            self.drift.add_outside(arm, rewards, self._next_serial)

    def _add_own(self, arm: int, rewards: Totals, faded: tuple[float, float] | None = None) -> None:
        self.updates += rewards.size
        self.tally.add(arm, rewards)
        if self.recent:
            self.recent.amend(arm, *(faded or rewards[:2]))

    def compare(self, cohorts: Sequence[Cohort], until: float) -> None:
        """Add a batch of rewards to the sums that compare arms, but not to the arms' own sums."""
        first, served = cohorts[0].choice, set()
        self._next_serial = first.serial
        for cohort in cohorts:
            choice, size, rewards = cohort
            served.add(choice.arm)
            self._next_serial += size
            self.arrivals.count(cohort)
            if rewards and _is_unpaired(choice):
                self.add_unpaired(choice.arm, rewards.size, rewards.total)
        self.arrivals.counted_through = until
        if self.arms.are_few:
            self.arrivals.note_traffic(served)
        self.periods.advance(first.serial, first.time)
        step = 0.0
        for split, increments in self._baseline.increments(cohorts, self._effects).items():
            self._add(split, first.serial, increments, 1.0)
            for increment in increments:
                step += abs(increment.side.surprise)
        self.periods.latest = max(self.periods.latest, until)
        if self.names_winners and self.slots.arms:
            self.standings.update(
                self._whole.pairs, self.family, self.sign, self.alpha, served, step
            )
        if not self.compares_pairs:
            self.drift.count(cohorts, self._next_serial)

    def revise(self, revision: Revision, delay: float) -> None:
        """Replace a decision's counted reward in all statistics.

        The new one took `delay` seconds.
        """
        self.updates += 1
        self.tally.replace(revision.choice.arm, revision.old, revision.new)
        if self.recent:
            self.recent.amend(revision.choice.arm, *revision.change, revision.weight)
        self.compare_revised(revision, delay)

    def compare_revised(self, revision: Revision, delay: float) -> None:
        """Apply a corrected reward to every statistic but the arms' own sums.

        The decision's original probabilities and baseline are used.
        """
        choice = revision.choice
        self.arrivals.revise(revision, delay)
        if revision.late_amount:
            self.note_omission("late", choice, revision.late_amount)
        if _is_unpaired(choice):
            self.add_unpaired(choice.arm, *revision.change, revision.weight)
        increment = self._baseline.revising(revision, self._effects)
        self._add(choice.propensities, choice.serial, [increment], revision.weight)
        if self.names_winners and choice.propensities:
            self.standings.update(
                self._whole.pairs, self.family, self.sign, self.alpha, {choice.arm}
            )
        self.drift.revise(revision)
        if self.segments is not None:
            self.segments.revise(revision, self._effects)
        if self.covariates:
            self.covariates.revise(revision)

    def note_omission(self, cause: Omission, choice: Choice, amount: float) -> None:
        """Record an amount of reward that a decision missed, for the check on a lead's bias.

        `cause` says whether it came late, was refused as a second value, or went to another arm.
        """
        self._omissions.note(cause, choice, amount)
        if cause != "moved":
            self.arrivals.is_tidy = False

    def note_that_moves_cost(self) -> None:
        """Record that a decision has missed a reward because its visitor was given another arm.

        From then on, leads are checked for bias from one arm losing more visitors than another.
        """
        self._omissions.moves_cost, self.arrivals.is_tidy = True, False

    def add_unpaired(self, arm: int, count: float, total: float, weight: float = 1.0) -> None:
        """Add rewards whose traffic split is unknown: they count in means, but not comparisons.

        `weight` is their remaining weight in the discounted sums.
        """
        self._whole.unpaired.amend(arm, count, total)
        if self._faded:
            self._faded.unpaired.amend(arm, count, total, weight)

    def fade(self, factor: float) -> None:
        """Discount all rewards so far by this factor, in the sums that a `half_life` applies to."""
        if self._faded:
            self._faded.raw.fade(factor)
            self._faded.pairs.fade(factor)
            self._faded.unpaired.fade(factor)

    def note_time(self, now: float) -> bool:
        """Set the present time, and return whether that ended or extended a window's trial period.

        A trial follows a change of the reward window, to see whether late rewards have stopped.
        """
        self.arrivals.now, trial = now, self.arrivals.trial
        if trial and self.arrivals.is_cured():
            self._forget_late()
        return self.arrivals.trial is not trial

    def _forget_late(self) -> None:
        """Reset the statistics of late rewards, and cancel the wins that they could explain."""
        self.standings.drop_doubted()
        self.arrivals.forget_late()
        self._omissions.forget("late")

    def _add(
        self,
        split: Propensities | None,
        serial: int,
        increments: Sequence[Increment],
        weight: float,
    ) -> None:
        split = split if self.randomised else None
        self.periods.add(split, serial, increments)
        if split is None:
            return
        is_open_ended = not self.family.is_bounded
        for memory in self._all:
            left = 1.0 if memory is self._whole else weight
            self.slots.add(memory.pairs, split, serial, increments, is_open_ended, left)
        if self.personalising:
            self.personalising.add(split, increments)

    def pair(self, arm: int, rival: int, remembered: bool = False) -> Pair | None:
        """Return the direct comparison of an arm with a rival, or None if none is kept.

        With `remembered`, old rewards are discounted as the policy's `half_life` says.
        """
        slot, beside = self.slots.of.get(arm), self.slots.of.get(rival)
        if slot is None or beside is None:
            return None
        sums = self._all[-1 if remembered else 0].pairs
        own = sums.side(slot, beside)

        def omitted() -> Omitted:
            unfaded = own.weight / max(self._whole.pairs["weight"].item(slot, beside), FORGOTTEN)
            return self._omitted([(arm, rival)], unfaded)

        return Pair(
            own,
            sums.side(beside, slot),
            (sums.largest_step.item(slot, beside), sums.largest_step.item(beside, slot)),
            self.family,
            self.sign,
            self.alpha / (2 * self.slots.rivals.item(slot, beside)),
            None if self.arrivals.is_tidy else omitted,
        )

    def pooled_pair(self, pairs: Sequence[tuple[int, int]], level: float) -> Pair | None:
        """Return a comparison that pools several (arm, rival) pairs, or None if none is tracked.

        No arm may be in two of the pairs.
        """
        held = [pair for pair in pairs if all(arm in self.slots.of for arm in pair)]
        if not held:
            return None
        slots, besides = self._slots_of(held)
        own, own_step = self._whole.pairs.pooled(slots, besides)
        rival, rival_step = self._whole.pairs.pooled(besides, slots)
        omitted = None if self.arrivals.is_tidy else partial(self._omitted, held, 1.0)
        return Pair(own, rival, (own_step, rival_step), self.family, self.sign, level, omitted)

    def _slots_of(self, pairs: Sequence[tuple[int, int]]) -> tuple[list[int], list[int]]:
        slots, besides = ([self.slots.of[pair[side]] for pair in pairs] for side in (0, 1))
        return slots, besides

    def _omitted(self, pairs: Sequence[tuple[int, int]], weight: float) -> Omitted:
        def to_come() -> tuple[float, float]:
            """Return each side's ratio of late rewards still to come to those that arrived.

            Each ratio is taken from the pooled pair that is least favourable to the arm.
            """
            own, rivals = (min, max)[:: self.sign]
            owed = self.arrivals.to_come
            return own(owed(*pair) for pair in pairs), rivals(owed(*pair[::-1]) for pair in pairs)

        terms = self._omissions.of_pair(*self._slots_of(pairs), weight)
        return Omitted(terms, to_come, self.spec.default)

    def omitted_overall(self, arm: int, rival: int, weights: Sequence[float]) -> Omitted:
        """Return two arms' late and lost values over all their traffic, scaled by `weights`."""
        owed, terms = self.arrivals.to_come, self._omissions.of_arms(arm, rival, weights)
        return Omitted(terms, lambda: (owed(arm), owed(rival)), self.spec.default)

    def within(self, segment: int, alpha: float) -> "Evidence":
        """Return the statistics of one segment of the visitors, as a read-only `Evidence`."""
        assert self.segments is not None
        part = Evidence(self.arms, self.spec, alpha, self.randomised)
        part.tally = part._whole.raw = self.segments.tally(segment)
        part.drift = DriftDetector(part.tally, self.sign)
        part.slots, part._whole.pairs = self.slots, self.segments.pairs(segment)
        return part

    def unbeaten_from(self, arm: int, among: Sequence[int]) -> int:
        """Return `arm`, or if it has provably been beaten, an arm of `among` that is better.

        It steps from each arm to one that beat it, until it reaches an unbeaten arm. This lets
        direct comparisons overrule a misspecified model.
        """
        if not self.compares_pairs:
            return arm
        for _ in among:  # a bounded loop, since the wins may form a cycle
            if (victor := self.standings.beaten_by(arm, among)) is None:
                break
            arm = victor
        return arm

    def remembers_beating(self, arm: int, rival: int) -> bool:
        """Return whether the arm has provably beaten the rival, with any discounting applied."""
        if self._faded is None:
            return self.standings.has_beaten(arm, rival)
        pair = self.pair(arm, rival, remembered=True)
        return pair is not None and pair.is_ahead(pair.allowance)

    def contrast(self, arm: int, rival: int) -> Contrast | None:
        """Return the arm's difference and lift over the rival, or None if they never overlapped."""
        pair = self.pair(arm, rival)
        return pair.contrast() if pair else self._frozen.contrast(arm, rival)

    def means(self, among: Ints, remembered: bool = False) -> tuple[Floats, Floats]:
        """Return these arms' effective counts, and their means adjusted for unequal traffic.

        Rewards whose arm probabilities are unknown are averaged in unweighted. An arm that never
        ran beside another has its raw mean, and one with no rewards has 0. With `remembered`, old
        rewards are discounted by the policy's `half_life`.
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
        """Return every arm's count and raw mean, discounted under a `half_life`.

        An arm with no rewards has the mean 0.
        """
        if self.recent:
            return self._as_means(self.recent.count, self.recent.total)
        return self.tally.count, self.tally.total / np.maximum(self.tally.count, 1)

    def _as_means(self, counts: Floats, totals: Floats) -> tuple[Floats, Floats]:
        counts = counts * (counts > FORGOTTEN)
        means = totals / np.maximum(counts, FORGOTTEN)
        # A correction of faded sums can overshoot, as rewards from outside fade them too.
        return counts, self.family.clip_each(means) * (counts > 0)


def _is_unpaired(choice: Choice) -> bool:
    """Return whether the arm was drawn at random, but the other arms' chances were not logged."""
    return choice.propensities is None and choice.probability < 1
