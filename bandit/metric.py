"""A further outcome of the same decisions, compared as the reward is."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from bandit.arms.arm_set import Arms, OtherRewards
from bandit.arms.choice import Choice, Cohort, Outcome, Revision, in_cohorts
from bandit.arms.held import Held
from bandit.arms.inputs import Numbers
from bandit.inference.comparison import PairwiseComparison
from bandit.inference.guardrails import Guardrail
from bandit.inference.judge import Judge
from bandit.inference.plain_judge import plain_judge
from bandit.records import Record, Recorded
from bandit.rewards.spec import Goal, MetricSpec
from bandit.rewards.totals import Totals


class Metric(Recorded):
    """Outcomes are held until there are many, or someone looks."""

    stored: ClassVar[Mapping[str, str]] = {
        "arms": "arms",
        "comparison": "comparison",
        "held": "_held",
        "settled": "settled",
        "late": "late",
        "window": "window",
        "goal": "goal",
        "tolerance": "tolerance",
        "absolute_tolerance": "absolute_tolerance",
    }
    context_size = None

    def __init__(self, spec: MetricSpec, arms: Arms, alpha: float, randomised: bool) -> None:
        self.reward, self._served, self._alpha = spec, arms, alpha
        self.arms = OtherRewards(arms, spec.family)
        self.comparison = PairwiseComparison(self.arms, alpha, randomised)
        self.comparison.names_winners = False
        self.window, self.goal = spec.window, spec.goal
        self.tolerance, self.absolute_tolerance = spec.tolerance, spec.absolute_tolerance
        self.settled = self.late = 0
        self._held = Held()

    def restore(self, record: Record) -> None:
        self.arms.follow(self._served)
        super().restore(record)

    @property
    def guardrail(self) -> Guardrail | None:
        if self.tolerance is None and self.absolute_tolerance is None:
            return None
        return Guardrail(self.goal == "max", self.tolerance, self.absolute_tolerance)

    def count(self, outcomes: Sequence[Outcome]) -> None:
        self.settled += len(outcomes)
        if self._held.add(outcomes):
            self.catch_up()

    def catch_up(self) -> None:
        for cohorts in in_cohorts(self._held.take(), self.comparison.next_cut):
            self._learn(cohorts)

    def count_cohorts(self, cohorts: Sequence[Cohort]) -> None:
        """For decisions that are not logged."""
        self.settled += sum(cohort.size for cohort in cohorts)
        self._learn(cohorts)

    def _learn(self, cohorts: Sequence[Cohort]) -> None:
        if evidence := [cohort for cohort in cohorts if not cohort.choice.concluded]:
            for choice, _, values in evidence:
                if values:
                    self.arms.learn(choice.arm, values)
            self.comparison.count(evidence)

    def revise(
        self, choice: Choice, old: float | None, new: float | None, delay: float | None = 0.0
    ) -> None:
        self.catch_up()
        revision = Revision(choice, old, new, delay is not None and new is not None, 1.0)
        self.late += revision.late
        if not choice.concluded:
            self.arms.revise(revision)
            self.comparison.revise(revision, delay or 0.0)

    def add_outside(self, arm: int, rewards: Totals, context: Numbers | None = None) -> None:
        self.arms.learn(arm, rewards)
        self.comparison.add_unpaired(arm, rewards.size, rewards.total)

    def arms_changed(self, control: int, serial: int) -> None:
        self.catch_up()
        if len(self.arms.tally.count) < len(self._served):
            self.arms.tally.grow()
            self.comparison.grow()
        self.arms.follow(self._served)
        self.comparison.arms_changed(control, serial)

    def configure(
        self, now: float, window: float | None = None, goal: Goal | None = None, **tolerances: float
    ) -> None:
        self.goal = goal or self.goal
        if window is not None and window != self.window:
            self.catch_up()
            self.window = window
            self.comparison.arrivals.note_window(window, now)
        self.tolerance = tolerances.get("tolerance", self.tolerance)
        self.absolute_tolerance = tolerances.get("absolute_tolerance", self.absolute_tolerance)

    def judge(self, has_context: bool) -> Judge:
        self.catch_up()
        return plain_judge(self.arms, self.comparison, self._alpha, has_context)
