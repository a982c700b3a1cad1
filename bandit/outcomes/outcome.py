"""Adds the values of a session's reward, or of one of its metrics, to the running statistics."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bandit.arms.arm_set import Arms
from bandit.arms.choice import (
    Batch,
    Choice,
    Cohort,
    Cut,
    Propensities,
    Revision,
    Settled,
    in_batches,
)
from bandit.inference.evidence import Evidence
from bandit.inference.interval_judge import IntervalJudge, SurvivorJudge
from bandit.inference.judge import Judge
from bandit.inference.pair_judge import PairJudge
from bandit.inference.verdict import ModelEstimates, Phases, Stage
from bandit.records import Record, Recorded, Stored
from bandit.rewards.families import Binary
from bandit.rewards.spec import OutcomeSpec
from bandit.rewards.totals import Sums
from solvers.numerics.arrays import Floats, Ints

REWARD = 0
"""The reward's place among a session's outcomes. The metrics follow it."""

_STEPS_PER_HALF_LIFE = 64
_LONGEST_BACKLOG = 500
_SAME_SPLIT = 0


class Backlog(Recorded):
    """A queue of decisions whose values wait to be added to the statistics in one cheap batch.

    It is used only for statistics that no policy needs. When saved, it keeps only the fields of
    each decision that those statistics use.
    """

    def __init__(self) -> None:
        self._settled: list[Settled] = []

    def add(self, settled: Sequence[Settled]) -> bool:
        """Queue decisions with their values, and return whether the queue is full.

        Decisions that were made after the test was concluded are skipped.
        """
        self._settled += [each for each in settled if not each[0].concluded]
        return len(self._settled) >= _LONGEST_BACKLOG

    def take(self) -> list[Settled]:
        taken, self._settled = self._settled, []
        return taken

    def record(self) -> Record:
        rows, before = [], None
        for choice, value in self._settled:
            split = choice.propensities
            shares = _SAME_SPLIT if split and split == before else split and split.probabilities
            rows.append((value, shares, *choice[:2], choice.segments, choice.numbers, *choice[-2:]))
            before = split
        return {"rows": rows}

    def restore(self, record: Record) -> None:
        split = None
        for value, shares, arm, chance, segments, numbers, serial, time in record["rows"]:
            if shares != _SAME_SPLIT:
                split = shares and Propensities(np.array([*shares]), np.array([*shares.values()]))
            visitor = tuple(segments), tuple(numbers)
            choice = Choice(arm, chance, 0.0, split, None, *visitor, serial=serial, time=time)
            self._settled.append((choice, value))


class Fading(Recorded):
    """Exponential discounting of old rewards, for a policy with a `half_life`.

    A reward's weight halves with every `half_life` decisions. It falls in small steps, so that all
    the decisions of a batch have the same weight.
    """

    _step: Stored[int]

    def __init__(self, half_life: float) -> None:
        self.half_life = half_life
        self._stride = max(1, int(half_life / _STEPS_PER_HALF_LIFE))
        self._step = 0

    def after(self, decisions: float) -> float:
        """Return the factor by which a reward's weight shrinks over this many decisions."""
        return float(2.0 ** (-decisions / self.half_life))

    def next_cut(self, serial: int) -> int:
        """Return the number of the next decision after `serial` at which the weights shrink."""
        return (serial // self._stride + 1) * self._stride

    def advance(self, serial: int) -> float:
        """Move on to this decision, and return the factor by which to discount earlier rewards."""
        steps = max(serial // self._stride - self._step, 0)
        self._step += steps
        return self.after(steps * self._stride)

    def weight(self, serial: int) -> float:
        """Return the present discounted weight of decision number `serial`."""
        return self.after(max(self._step - serial // self._stride, 0) * self._stride)


class Outcome(Recorded):
    """A session's reward or one of its metrics: the present settings, and the statistics.

    The reward's main sums are updated at once, since the policy needs them. All others go through a
    backlog, so call `catch_up` before reading them.
    """

    evidence: Stored[Evidence]
    fading: Stored[Fading | None]
    counted: Stored[int]  # the decisions, from the first on, that it is done with
    left_out: Stored[int]
    late: Stored[int]
    uncounted: Stored[Sums]  # each arm's values that have come, and are in no other sum
    conflicts: Stored[Ints]  # by arm: the values that were refused, as another had come first
    _backlog: Stored[Backlog]
    _changes: Stored[dict[str, Any]]  # to the description that it began with

    def __init__(
        self,
        name: str | None,
        spec: OutcomeSpec,
        arms: Arms,
        alpha: float,
        randomised: bool,
        half_life: float | None = None,
        first: int = 0,
    ) -> None:
        """Create the empty statistics of a metric, or of the reward if `name` is None.

        `first` is the number of the first decision to count.
        """
        self.name, self.family, self.first = name, spec.family, first
        self.evidence = Evidence(arms, spec, alpha, randomised, bool(half_life), first)
        self.evidence.names_winners = randomised and name is None
        self.fading = Fading(half_life) if half_life else None
        self.counted, self.left_out, self.late = first, 0, 0
        self.uncounted, self.conflicts = Sums(len(arms)), np.zeros(len(arms), dtype=np.int64)
        self._backlog, self._changes = Backlog(), {}

    @property
    def spec(self) -> OutcomeSpec:
        return self.evidence.spec

    def restore(self, record: Record) -> None:
        super().restore(record)
        self.evidence.spec = self.spec.model_copy(update=self._changes)

    def configure(self, now: float, changes: dict[str, Any]) -> None:
        """Change some of the outcome's settings, such as its window, while the session runs."""
        if changes.get("window", self.spec.window) != self.spec.window:
            self.catch_up()
            self.evidence.arrivals.note_window(changes["window"], now)
        self._changes |= changes
        self.evidence.spec = self.spec.model_copy(update=changes)

    def arms_changed(self, control: int, serial: int) -> None:
        """Update the statistics after arms were added or retired, from decision `serial` on."""
        self.catch_up()
        self.make_room()
        self.evidence.arms_changed(control, serial)

    def make_room(self) -> None:
        """Extend the per-arm statistics with empty entries for any arms that were added."""
        while len(self.uncounted.count) < len(self.evidence.arms):
            self.uncounted.grow()
            self.conflicts = np.append(self.conflicts, 0)
            self.evidence.grow()

    def next_cut(self, choice: Choice) -> Cut:
        """Return the decision number and time that end a batch which starts with this decision."""
        serial, time = self.evidence.next_cut(choice)
        return min(serial, self.fading.next_cut(choice.serial)) if self.fading else serial, time

    def hold(self, settled: Sequence[Settled]) -> None:
        """Queue a metric's final values, to be summed once there are many or they are read."""
        self.counted += len(settled)
        if self._backlog.add(settled):
            self.catch_up()

    def count(self, batch: Batch) -> list[Cohort]:
        """Add a batch of values to the statistics now, and return the groups of decisions added.

        Decisions that were made after the test was concluded are skipped.
        """
        evidence, cohorts = self.evidence, batch.cohorts
        if not batch.settled or (evidence.covariates and evidence.covariates.is_due(self.counted)):
            self.catch_up()
        for cohort in cohorts:
            self.counted += cohort.size
        counted = self._sum(batch)
        if counted and evidence.has_details:
            if not batch.settled:
                evidence.count_details(counted)
            elif self._backlog.add(batch.settled):
                self.catch_up()
        return counted

    def catch_up(self) -> None:
        """Bring the statistics up to date, by summing the decisions that wait in the backlog."""
        for batch in in_batches(self._backlog.take(), self.next_cut):
            if self.name is not None:
                self._sum(batch)
            self.evidence.count_details(batch.cohorts)

    def _sum(self, batch: Batch) -> list[Cohort]:
        counted = []
        for cohort in batch.cohorts:
            self.left_out += int(cohort.left_out)
            if not cohort.choice.concluded:
                counted.append(cohort)
        if counted:
            self.evidence.count(counted, batch.until)
        return counted

    def note_conflict(self, choice: Choice, held: float, refused: float) -> None:
        """Record a value that was refused because its decision already had another.

        For a metric, such values may hide harm, so they can keep a guardrail open.
        """
        self.conflicts[choice.arm] += 1
        # An event that has happened is not undone by a later report of none.
        change = max(refused - held, 0.0) if isinstance(self.family, Binary) else refused - held
        if change and self.name is not None and not choice.concluded:
            self.evidence.note_omission("conflict", choice, change)

    def revise(
        self, choice: Choice, old: float | None, new: float | None, delay: float | None
    ) -> Revision | None:
        """Replace a decision's counted value, and return the `Revision` that was applied.

        Returns None if the decision was made after the test was concluded, since no statistic has
        it. `delay` is the seconds that a late value took, or None for a change that is in time.
        """
        self.catch_up()
        is_late = delay is not None and new is not None
        self.late += is_late
        self.left_out += (new is None) - (old is None)
        if choice.concluded:
            return None
        weight = self.fading.weight(choice.serial) if self.fading else 1.0
        revision = Revision(choice, old, new, is_late, weight)
        self.evidence.revise(revision, delay or 0.0)
        return revision

    def received(self) -> Floats:
        """Return the sum of each arm's values so far, including any not yet in the statistics."""
        self.catch_up()
        # With no value waiting, what is left in that sum is rounding.
        return self.evidence.tally.total + self.uncounted.total * (self.uncounted.count > 0)


def judge_of(
    evidence: Evidence,
    has_context: bool,
    stage: Stage = None,
    estimate: Callable[[], ModelEstimates | None] = lambda: None,
) -> Judge:
    """Return the object that finds the leader and winner, by the rule that suits the policy.

    Randomised, deterministic and phased-elimination policies each have their own rule.
    """
    if isinstance(stage, Phases):
        return SurvivorJudge(evidence, has_context, stage, estimate)
    kind = PairJudge if evidence.randomised else IntervalJudge
    return kind(evidence, has_context, stage, estimate)
