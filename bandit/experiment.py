"""One session's learning state: it chooses arms, counts their outcomes and reports."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bandit.arms.arm_set import Arms
from bandit.arms.attributes import Attributes, Traits
from bandit.arms.choice import Choice, Cohort, Propensities, Settled, in_cohorts
from bandit.arms.inputs import Numbers, Payloads, as_context
from bandit.errors import InvalidInput, StateConflict
from bandit.inference.factor_judge import FactorJudge
from bandit.inference.gain import EvenSplitEstimate
from bandit.inference.judge import Judge
from bandit.inference.personalising import Personalising
from bandit.inference.segments import Segments
from bandit.inference.slots import MOST_COMPARED_ARMS
from bandit.models.base import Draw, Model
from bandit.models.plans import PlanRequest, PullPlan
from bandit.outcomes.guardrails import Guardrails
from bandit.outcomes.outcome import REWARD, Outcome, judge_of
from bandit.policies.base import AnyPolicy, Caution
from bandit.policies.registry import POLICIES
from bandit.records import Record, Recorded, Stored
from bandit.report.build import Reporter
from bandit.report.schema import Report
from bandit.rewards.totals import Totals
from bandit.settings import Settings
from bandit.spec import SessionSpec
from solvers.numerics.arrays import Floats, Ints

LARGEST_BATCH = 10_000


class _Visit(NamedTuple):
    """What the decisions of one request share."""

    allowed: Ints
    features: Floats | None
    segments: tuple[int, ...]
    time: float


class Experiment(Recorded):
    """Learns from rewards that are already matched to their decisions, and keeps no log.

    Every method checks its input first: when one raises a BanditError, nothing has changed.
    """

    settings: Stored[Settings]
    arms: Stored[Arms]
    payloads: Stored[Payloads | None]
    attributes: Stored[Attributes]
    policy: Stored[AnyPolicy]
    guardrails: Stored[Guardrails]
    even_split: Stored[EvenSplitEstimate]
    decisions: Stored[int]

    def __init__(self, spec: SessionSpec) -> None:
        self.spec, traits, start = spec, spec.traits(), spec.with_defaults()
        kind, half_life = POLICIES[spec.policy.type], getattr(spec.policy, "half_life", None)
        self.arms = arms = Arms(spec.arm_names(), spec.arm_vectors())
        self.payloads = Payloads([spec.values[n] for n in arms.names]) if spec.values else None
        self.settings = Settings(arms.index[str(start.control)], start.margin, spec.traffic)
        self.attributes = Attributes(spec.attributes, spec.max_categories)
        self.has_context = bool(traits.context_size)
        self.decisions = 0

        self.reward = Outcome(None, spec.reward, arms, spec.alpha, kind.randomised, half_life)
        self.outcomes = [self.reward] + [
            Outcome(name, metric, arms, spec.alpha, kind.randomised)
            for name, metric in spec.metrics.items()
        ]
        self.evidence = evidence = self.reward.evidence
        if self.attributes.categorical:
            evidence.segments = Segments(arms, traits.family, evidence.slots)
        if self.has_context and kind.randomised:
            floor = getattr(spec.policy, "floor", 1.0)
            evidence.personalising = Personalising(len(arms), floor, traits.family)
        self.guardrails = Guardrails(self.outcomes, self.has_context)
        self.even_split = EvenSplitEstimate()
        self.compare_afresh()

        self.policy = kind(spec.policy, traits, evidence)
        self.model: Model = self.policy.model
        self._most_features = spec.most_context_size - (spec.context_size or 0)

    def record(self) -> Record:
        outcomes = {place: outcome.record() for place, outcome in enumerate(self.outcomes)}
        return {**super().record(), "outcomes": outcomes}

    def restore(self, record: Record) -> None:
        super().restore(record)
        for place, outcome in enumerate(self.outcomes):
            outcome.restore(record["outcomes"][place])
        self.policy.options = self.spec.policy.model_copy(update=self.settings.options)
        self.policy.caution = self._caution()

    @property
    def names(self) -> list[str]:
        return self.arms.names

    def check_request(self, context: Numbers | None, eligible: Sequence[str] | None) -> None:
        as_context(context, self.spec.context_size)
        self._allowed(eligible)

    def default_arm(self, eligible: Sequence[str] | None) -> int:
        """Return the arm for those who take no part: the control, if it may be served."""
        allowed = self._allowed(eligible)
        return self.settings.control if self.settings.control in allowed else int(allowed[0])

    def choose(
        self,
        rng: np.random.Generator,
        count: int = 1,
        context: Numbers | None = None,
        eligible: Sequence[str] | None = None,
        traits: Traits | None = None,
        now: float = 0.0,
    ) -> list[Choice]:
        """Make `count` decisions, which stay pending until they are counted."""
        if not 1 <= count <= LARGEST_BATCH:
            raise InvalidInput(f"count must be from 1 to {LARGEST_BATCH:,}, not {count}.")
        visit, choices = self._visit(context, eligible, traits, now), []
        for draw in self._draws(rng, count, visit):
            source, first = draw.source, self.decisions
            arms = source.sample(rng, draw.size) if isinstance(source, Propensities) else source
            if len(arms) == 1:
                choices += self._issue(draw, {arms[0]: 1}, visit)
                continue
            alike = {each.arm: each[:-2] for each in self._issue(draw, Counter(arms), visit)}
            choices += [Choice._make((*alike[arm], at, now)) for at, arm in enumerate(arms, first)]
        return choices

    def choose_cohorts(
        self,
        rng: np.random.Generator,
        count: int,
        context: Numbers | None = None,
        eligible: Sequence[str] | None = None,
        traits: Traits | None = None,
        now: float = 0.0,
    ) -> list[tuple[Choice, int]]:
        """Make any number of decisions, and return only how many there are of each choice."""
        visit, made = self._visit(context, eligible, traits, now), []
        for draw in self._draws(rng, count, visit):
            source = draw.source
            pulls = (
                source.sample_pulls(rng, draw.size)
                if isinstance(source, Propensities)
                else Counter(source)
            )
            made += list(zip(self._issue(draw, pulls, visit), pulls.values(), strict=True))
        return made

    def _visit(
        self,
        context: Numbers | None,
        eligible: Sequence[str] | None,
        traits: Traits | None,
        now: float,
    ) -> _Visit:
        allowed, features = self._allowed(eligible), as_context(context, self.spec.context_size)
        if not self.spec.attributes:
            return _Visit(allowed, features, (), now)
        segments = self.attributes.segments_of(traits or {})
        if self.spec.personalises:
            own = self.attributes.features(traits or {}, segments, self._most_features)
            features = own if features is None else np.concatenate([features, own])
        return _Visit(allowed, features, segments, now)

    def _allowed(self, eligible: Sequence[str] | None) -> Ints:
        if eligible is None:
            return self.arms.live
        if not self.policy.takes_eligible:
            raise InvalidInput(
                f"eligible cannot be used with policy {self.spec.policy.type}, "
                "which must be free to follow its design."
            )
        if not eligible:
            raise InvalidInput("eligible must name at least one arm.")
        named = np.array(sorted({self.arms.find(name, "eligible") for name in eligible}))
        allowed: Ints = named[self.arms.active[named]]
        if not len(allowed):
            raise StateConflict("eligible names only arms that are retired.")
        return self.arms.live if len(allowed) == len(self.arms.live) else allowed

    def _draws(self, rng: np.random.Generator, count: int, visit: _Visit) -> list[Draw]:
        allowed = visit.allowed
        if (serving := self.settings.serving) is None:
            self._heed_guardrails()
            return self.policy.choose(rng, count, allowed, visit.features)
        if allowed is not self.arms.live and serving not in allowed:
            best = self.judge().best(allowed)
            serving = int(allowed[0]) if best is None else best
        return [Draw.of([serving] * count)]

    def _heed_guardrails(self) -> None:
        if len(self.outcomes) > 1 and self.guardrails.is_stale:
            self.guardrails.renew(self.arms.live.tolist(), self.settings.control)
            if (caution := self._caution()) != self.policy.caution:
                self.policy.caution = caution
                self.policy.drop_cache()

    def _caution(self) -> Caution:
        return Caution(self.settings.control, self.guardrails.breached, self.guardrails.open)

    def _issue(self, draw: Draw, pulls: Mapping[int, int], visit: _Visit) -> list[Choice]:
        """Note the draw's pulls. Return a choice for each arm that has any, with one serial."""
        serial, is_concluded = self.decisions, self.settings.serving is not None
        self.decisions += draw.size
        context = visit.features
        if (draw.mark or context is not None) and not is_concluded:
            self.model.decided(pulls, draw.mark, context)
        split = draw.source if isinstance(draw.source, Propensities) else None
        shared = (
            split.even_share if split else 0.0,
            split if len(self.arms.live) <= MOST_COMPARED_ARMS else None,
            None if context is None else context.tobytes(),
            *(visit.segments, draw.mark, is_concluded, serial, visit.time),
        )
        choices = []
        for arm, made in pulls.items():
            self.arms.pulls[arm] += made
            self.arms.pending[arm] += made
            choices.append(Choice._make((arm, split.probabilities[arm] if split else 1.0, *shared)))
        return choices

    def count(self, settled: Sequence[Settled], outcome: int = REWARD) -> None:
        """Count an outcome's values, in the order of their decisions. None is left out."""
        if outcome != REWARD:
            self.outcomes[outcome].hold(settled)
            return
        for cohorts in in_cohorts(settled, self.reward.next_cut):
            self._learn(cohorts)
        if self.evidence.segments is not None:
            self.evidence.segments.hold(settled)

    def count_cohorts(self, cohorts: Sequence[Cohort], outcome: int = REWARD) -> None:
        """Count an outcome's values for decisions that were made together."""
        if outcome != REWARD:
            self.outcomes[outcome].count(cohorts)
        elif (counted := self._learn(cohorts)) and (segments := self.evidence.segments) is not None:
            segments.catch_up()
            segments.count(counted)

    def _learn(self, cohorts: Sequence[Cohort]) -> list[Cohort]:
        """Count the reward, and let the policy's model learn from it."""
        for choice, size, _ in cohorts:
            self.arms.pending[choice.arm] -= size
        if fading := self.reward.fading:
            first = next((each.choice for each in cohorts if not each.choice.concluded), None)
            self._fade(fading.advance(first.serial) if first else 1.0)
        counted = self.reward.count(cohorts)
        for choice, _, rewards in counted:
            if rewards:
                self.even_split.amend(choice, rewards.size, rewards.total)
        self.model.count(counted)
        return counted

    def _fade(self, factor: float) -> None:
        if factor < 1:
            self.evidence.fade(factor)
            self.model.fade(factor)

    def revise(
        self,
        choice: Choice,
        old: float | None,
        new: float | None,
        delay: float | None = 0.0,
        outcome: int = REWARD,
    ) -> None:
        """Replace what was counted for a decision.

        `delay` is the seconds that a late value took, or None for a change that is in time.
        """
        revision = self.outcomes[outcome].revise(choice, old, new, delay)
        if revision and outcome == REWARD:
            self.even_split.amend(choice, *revision.change)
            self.model.revise(revision)

    def add_outside(
        self, arm: int, values: Totals, context: Numbers | None = None, outcome: int = REWARD
    ) -> None:
        """Count values of pulls that were made outside the session, all at one context."""
        if outcome != REWARD:
            self.outcomes[outcome].evidence.add_outside(arm, values)
            return
        features = as_context(context, self.spec.context_size)
        if self.reward.fading:
            self._fade(self.reward.fading.after(values.size))
        self.evidence.add_outside(arm, values)
        self.model.add_outside(arm, values, features)

    def forget(self, choice: Choice, is_pending: bool) -> Choice:
        """Return the choice without what it holds of the visitor. What is counted stays so."""
        if self.evidence.segments is not None:
            self.evidence.segments.catch_up()
        self.attributes.forget(choice.segments)
        if choice.context is None:
            return choice._replace(segments=())
        if is_pending and not choice.concluded:
            self.model.count([Cohort(choice, 1, None)])
        return choice.without_visitor()

    def compare_afresh(self) -> None:
        """Bring every outcome's sums into line with the arms, which have changed."""
        for outcome in self.outcomes:
            outcome.arms_changed(self.settings.control, self.decisions)
        self.guardrails.expire()

    def plan_request(self) -> PlanRequest | None:
        """Return the design that must be solved and installed before the next `choose`, if any."""
        return self.model.plan_request() if self.settings.serving is None else None

    def install_plan(self, plan: PullPlan) -> None:
        """Take a solved design, unless the session has moved on since it asked."""
        request = self.model.plan_request()
        if request is not None and request.key == plan.key:
            self.model.install_plan(plan)

    def judge(self) -> Judge:
        """Return the leader, the winner and the risks as they stand."""
        given = self.evidence, self.has_context, self.model.stage(), self.model.estimates
        if self.spec.combinations and self.policy.randomised:
            return FactorJudge(*given, combinations=self.spec.combinations)
        return judge_of(*given)

    def reporter(self, rng: np.random.Generator, judge: Judge | None = None) -> Reporter:
        self._heed_guardrails()
        serving = self.settings.serving
        return Reporter(
            judge or self.judge(),
            self.outcomes,
            self.guardrails,
            self.settings,
            self.policy,
            self.policy.shares(rng) if serving is None else Propensities.of_served([serving]),
            self.even_split,
            self.payloads,
            shows_slopes=not self.spec.personalises,
        )

    def report(self, rng: np.random.Generator) -> Report:
        return self.reporter(rng).report()
