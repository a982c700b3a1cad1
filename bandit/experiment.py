"""One session's learning state: it chooses arms, counts rewards and reports."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from bandit.arms.arm_set import Arms
from bandit.arms.attributes import Attributes, Traits
from bandit.arms.choice import Choice, Cohort, Outcome, Revision, in_cohorts
from bandit.arms.fading import Fading
from bandit.arms.inputs import Numbers, as_context
from bandit.arms.payloads import Payloads
from bandit.arms.split import Split
from bandit.errors import InvalidInput, StateConflict
from bandit.inference.comparison import PairwiseComparison
from bandit.inference.factor_judge import FactorJudge
from bandit.inference.gain import EvenSplitEstimate
from bandit.inference.interval_judge import IntervalJudge, SurvivorJudge
from bandit.inference.judge import Judge
from bandit.inference.pair_judge import PairJudge
from bandit.inference.personalising import Personalising
from bandit.inference.progress import Phases
from bandit.inference.segments import Segments
from bandit.inference.slots import MOST_COMPARED_ARMS
from bandit.metric import Metric
from bandit.policies.common.base import Caution, Draw
from bandit.policies.common.plans import Plan, PlanRequest
from bandit.policies.registry import POLICIES
from bandit.records import Record, Recorded
from bandit.report.build import Reporter
from bandit.report.extras import Extras
from bandit.report.settings import Settings
from bandit.report.shape import Report
from bandit.rewards.totals import Totals
from bandit.roster import Roster
from bandit.spec import SessionSpec
from bandit.watch import Watch
from solvers.numerics.arrays import Floats, Ints

LARGEST_BATCH = 10_000


class _Visitor(NamedTuple):
    features: Floats | None
    segments: tuple[int, ...]


class Experiment(Recorded):
    """Every method checks its input first: when one raises a BanditError, nothing has changed."""

    stored: ClassVar[Mapping[str, str]] = {
        "settings": "settings",
        "arms": "arms",
        "fading": "fading",
        "comparison": "comparison",
        "policy": "policy",
        "even_split": "even_split",
        "decisions": "decisions",
        "settled": "settled",
        "left_out": "left_out",
        "late": "late",
        "attributes": "attributes",
        "payloads": "payloads",
        "watch": "watch",
    }

    def __init__(self, spec: SessionSpec) -> None:
        self.spec, traits, start = spec, spec.traits(), spec.with_defaults()
        kind, half_life = POLICIES[spec.policy.type], getattr(spec.policy, "half_life", None)
        self.arms = Arms(spec.arm_names(), spec.arm_vectors(), traits.family, bool(half_life))
        self.settings = Settings(
            self.arms.index[str(start.control)], start.margin, spec.reward.window, spec.traffic
        )
        self.fading = Fading(half_life) if half_life else None
        self.comparison = PairwiseComparison(self.arms, spec.alpha, kind.randomised)
        self.has_context = bool(traits.context_size)
        self.attributes = Attributes(spec.attributes, spec.max_categories)
        if self.attributes.categorical:
            self.comparison.segments = Segments(self.arms, self.comparison.slots)
        if self.has_context and kind.randomised:
            floor = getattr(spec.policy, "floor", 1.0)
            self.comparison.personalising = Personalising(len(self.arms), floor, traits.family)
        self.metrics = {
            name: Metric(metric, self.arms, spec.alpha, kind.randomised)
            for name, metric in spec.metrics.items()
        }
        self.watch = Watch(self.metrics, self.has_context)
        self.payloads = Payloads([spec.values[n] for n in self.names]) if spec.values else None
        self.decisions = self.settled = self.left_out = self.late = 0
        self._compare_afresh()
        self.policy = kind(spec.policy, traits, self.arms, self.comparison)
        self._learner = self.policy.learner
        parts = self.arms, self.settings, self.policy, self.comparison, self.payloads
        self.roster = Roster(spec, *parts, self._compare_afresh)
        self.even_split = EvenSplitEstimate()
        self.reward, self.context_size = spec.reward, spec.context_size
        self._most_features = spec.most_context_size - (spec.context_size or 0)

    def record(self) -> Record:
        metrics = {at: metric.record() for at, metric in enumerate(self.metrics.values())}
        return {**super().record(), "metrics": metrics}

    def restore(self, record: Record) -> None:
        super().restore(record)
        for at, metric in enumerate(self.metrics.values()):
            metric.restore(record["metrics"][at])
        self.policy.options = self.spec.policy.model_copy(update=self.settings.options)
        self.policy.caution = Caution(self.settings.control, self.watch.breached, self.watch.open)

    @property
    def window(self) -> float:
        return self.settings.window

    @property
    def names(self) -> list[str]:
        return self.arms.names

    def check_request(self, context: Numbers | None, eligible: Sequence[str] | None) -> None:
        as_context(context, self.spec.context_size)
        self._allowed(eligible)

    def default_arm(self, eligible: Sequence[str] | None) -> int:
        """For those who take no part: the control, if it may be served."""
        allowed = self._allowed(eligible)
        return self.settings.control if self.settings.control in allowed else int(allowed[0])

    def _visitor(self, context: Numbers | None, traits: Traits | None) -> _Visitor:
        features = as_context(context, self.spec.context_size)
        if not self.spec.attributes:
            return _Visitor(features, ())
        segments = self.attributes.segments_of(traits or {})
        if self.spec.personalises:
            own = self.attributes.features(traits or {}, segments, self._most_features)
            features = own if features is None else np.concatenate([features, own])
        return _Visitor(features, segments)

    def choose(
        self,
        rng: np.random.Generator,
        count: int = 1,
        context: Numbers | None = None,
        eligible: Sequence[str] | None = None,
        traits: Traits | None = None,
    ) -> list[Choice]:
        """Make `count` decisions, which stay pending until they are counted."""
        if not 1 <= count <= LARGEST_BATCH:
            raise InvalidInput(f"count must be from 1 to {LARGEST_BATCH:,}, not {count}.")
        allowed, visitor, choices = self._allowed(eligible), self._visitor(context, traits), []
        for draw in self._draws(rng, count, visitor.features, allowed):
            source, first = draw.source, self.decisions
            arms = source.sample(rng, draw.size) if isinstance(source, Split) else source
            if len(arms) == 1:
                choices += self._issue(draw, {arms[0]: 1}, visitor)
                continue
            alike = {each.arm: each[:-1] for each in self._issue(draw, Counter(arms), visitor)}
            choices += [Choice._make((*alike[arm], at)) for at, arm in enumerate(arms, first)]
        return choices

    def choose_cohorts(
        self,
        rng: np.random.Generator,
        count: int,
        context: Numbers | None = None,
        eligible: Sequence[str] | None = None,
        traits: Traits | None = None,
    ) -> list[tuple[Choice, int]]:
        """As `choose`, but only how many there are of each choice. It has no limit on `count`."""
        allowed, visitor, made = self._allowed(eligible), self._visitor(context, traits), []
        for draw in self._draws(rng, count, visitor.features, allowed):
            source = draw.source
            pulls = (
                source.sample_pulls(rng, draw.size)
                if isinstance(source, Split)
                else Counter(source)
            )
            made += list(zip(self._issue(draw, pulls, visitor), pulls.values(), strict=True))
        return made

    def _draws(
        self,
        rng: np.random.Generator,
        count: int,
        context: Floats | None,
        allowed: Ints,
    ) -> list[Draw]:
        if (serving := self.settings.serving) is None:
            self.heed_guardrails()
            return self.policy.choose(rng, count, allowed, context)
        if allowed is not self.arms.live and serving not in allowed:
            best = self.judge().best(allowed)
            serving = int(allowed[0]) if best is None else best
        return [Draw.of([serving] * count)]

    def heed_guardrails(self) -> None:
        watch, control = self.watch, self.settings.control
        if not (self.metrics and watch.is_stale):
            return
        if watch.renew(self.arms.live.tolist(), control) or control != self.policy.caution.control:
            self.policy.caution = Caution(control, watch.breached, watch.open)
            self.policy.drop_cache()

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

    def _issue(self, draw: Draw, pulls: Mapping[int, int], visitor: _Visitor) -> list[Choice]:
        """Note the draw's pulls. A choice for each arm that has any, with the first serial."""
        serial, is_concluded = self.decisions, self.settings.serving is not None
        self.decisions += draw.size
        context, segments = visitor
        if context is not None and not is_concluded:
            self._learner.decided(pulls, draw.mark, context)
        split = draw.source if isinstance(draw.source, Split) else None
        shared = (
            split.even_share if split else 0.0,
            split if len(self.arms.live) <= MOST_COMPARED_ARMS else None,
            None if context is None else context.tobytes(),
            *(segments, draw.mark, is_concluded, serial),
        )
        choices = []
        for arm, made in pulls.items():
            self.arms.pulls[arm] += made
            self.arms.pending[arm] += made
            choices.append(Choice._make((arm, split.probabilities[arm] if split else 1.0, *shared)))
        return choices

    def count(self, outcomes: Sequence[Outcome]) -> None:
        """Count settled decisions, in the order in which they were made. None is left out."""
        for cohorts in in_cohorts(outcomes, self.next_cut):
            self._learn(cohorts)
        if self.comparison.segments is not None:
            self.comparison.segments.hold(outcomes)

    def next_cut(self, serial: int) -> int:
        cut = self.comparison.next_cut(serial)
        return min(cut, self.fading.next_cut(serial)) if self.fading else cut

    def count_cohorts(self, cohorts: Sequence[Cohort]) -> None:
        """Count decisions that were made together, and not logged."""
        self._learn(cohorts)
        evidence = [cohort for cohort in cohorts if not cohort.choice.concluded]
        if evidence and (segments := self.comparison.segments) is not None:
            segments.catch_up()
            segments.count(evidence)

    def _learn(self, cohorts: Sequence[Cohort]) -> None:
        for cohort in cohorts:
            self.settled += cohort.size
            self.left_out += int(cohort.left_out)
            self.arms.pending[cohort.choice.arm] -= cohort.size
        if not (evidence := [cohort for cohort in cohorts if not cohort.choice.concluded]):
            return
        if self.fading:
            self._fade(self.fading.advance(evidence[0].choice.serial))
        for cohort in evidence:
            choice, _, rewards = cohort
            if choice.mark or choice.context:
                self._learner.settle(cohort)
            if rewards:
                self.arms.learn(choice.arm, rewards)
                self.even_split.amend(choice, rewards.size, rewards.total)
        self.comparison.count(evidence)
        self._learner.advance()

    def _fade(self, factor: float) -> None:
        if self.arms.recent and factor < 1:
            self.arms.recent.fade(factor)
            self.comparison.fade(factor)
            self._learner.fade(factor)

    def revise(
        self, choice: Choice, old: float | None, new: float | None, delay: float | None = 0.0
    ) -> None:
        """Replace what was counted for a decision.

        `delay` is the seconds that a late reward took, or None for a change that is in time.
        """
        is_late = delay is not None and new is not None
        self.late += is_late
        self.left_out += (new is None) - (old is None)
        if choice.concluded:
            return
        weight = self.fading.weight(choice.serial) if self.fading else 1.0
        revision = Revision(choice, old, new, is_late, weight)
        self._learner.revise(revision)
        self.arms.revise(revision)
        self.even_split.amend(choice, *revision.change)
        self.comparison.revise(revision, delay or 0.0)
        self._learner.advance()

    def add_outside(self, arm: int, rewards: Totals, context: Numbers | None = None) -> None:
        """Count rewards of pulls that were made outside the session, all at one context."""
        features = as_context(context, self.spec.context_size)
        if self.fading:
            self._fade(self.fading.after(rewards.size))
        self._learner.add_outside(arm, rewards, features)
        self.arms.learn(arm, rewards)
        self.comparison.add_unpaired(arm, rewards.size, rewards.total)
        self._learner.advance()

    def forget(self, choice: Choice, is_pending: bool) -> Choice:
        """The choice without what it holds of the visitor. What is counted stays so."""
        if self.comparison.segments is not None:
            self.comparison.segments.catch_up()
        self.attributes.forget(choice.segments)
        if choice.context is None:
            return choice._replace(segments=())
        if is_pending and not choice.concluded:
            self._learner.forget(choice)
        return choice.without_visitor()

    def _compare_afresh(self) -> None:
        self.comparison.arms_changed(self.settings.control, self.decisions)
        for metric in self.metrics.values():
            metric.arms_changed(self.settings.control, self.decisions)
        self.watch.expire()

    def plan_request(self) -> PlanRequest | None:
        """The design that must be solved and installed before the next `choose`, if any."""
        return self._learner.plan_request() if self.settings.serving is None else None

    def install_plan(self, plan: Plan) -> None:
        """Take a solved design, unless the session has moved on since it asked."""
        request = self._learner.plan_request()
        if request is not None and request.key == plan.key:
            self._learner.install_plan(plan)

    def judge(self) -> Judge:
        """The leader, the winner and the risks as they stand. It is stale after any change."""
        policy, progress = self.policy, self.policy.progress()
        given = (
            self.arms,
            self.comparison,
            self.spec.alpha,
            self.has_context,
            progress,
            policy.estimates,
        )
        if isinstance(progress, Phases):
            return SurvivorJudge(*given)
        if not policy.randomised:
            return IntervalJudge(*given)
        combinations = self.spec.combinations
        return FactorJudge(*given, combinations) if combinations else PairJudge(*given)

    def reporter(self, rng: np.random.Generator, judge: Judge | None = None) -> Reporter:
        self.heed_guardrails()
        extras = Extras(
            self.metrics, self.watch, self.spec.combinations, self.payloads, self.spec.personalises
        )
        return Reporter(rng, self.policy, judge or self.judge(), self.settings, extras)

    def report(self, rng: np.random.Generator) -> Report:
        return self.reporter(rng).report(self.even_split)
