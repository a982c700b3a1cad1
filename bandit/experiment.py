"""One session's learning state: it chooses arms, counts their outcomes and reports."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby, product
from typing import Any, NamedTuple

import numpy as np

from bandit.advice import Adviser
from bandit.arms.arm_set import Arms
from bandit.arms.attributes import Attributes, AttributeValues
from bandit.arms.choice import Batch, Choice, Cohort, Propensities, Settled, in_batches
from bandit.arms.inputs import Numbers, Payloads, as_context
from bandit.arms.offer import Candidate, Candidates, HistoryTable, Offer, Setting, Visit
from bandit.errors import InvalidInput, StateConflict
from bandit.inference.covariates import Covariates
from bandit.inference.judge import Judge
from bandit.inference.policy_value import EvenSplitEstimate, PersonalisationSums
from bandit.inference.segments import SegmentSums
from bandit.models.base import Draw, Model
from bandit.models.plans import PlanRequest, PullPlan
from bandit.outcomes.guardrails import Guardrails
from bandit.outcomes.outcome import REWARD, Outcome, judge_of
from bandit.policies.base import AnyPolicy, TrafficConstraints
from bandit.policies.registry import POLICIES
from bandit.records import Record, Recorded, Stored
from bandit.report.build import MOST_ROWS, Reporter
from bandit.report.schema import Report
from bandit.rewards.spec import MetricSpec, OutcomeSpec
from bandit.rewards.totals import Totals
from bandit.settings import Settings
from bandit.spec import SessionSpec
from solvers.numerics.arrays import Floats, Ints

LARGEST_BATCH = 10_000

Solver = Callable[[PlanRequest], PullPlan]


class _Request(NamedTuple):
    """The inputs that one request's decisions share: allowed arms, visitor data, rank, time."""

    allowed: Ints
    visit: Visit | None
    segments: tuple[int, ...]
    numbers: tuple[float | None, ...]
    slot: int
    time: float


class Experiment(Recorded):
    """A bandit or A/B test's learning state: it chooses arms, counts rewards and reports.

    It keeps no log of decisions: the caller hands each reward back with its `Choice`. `Session`
    adds the log, units and reward windows. Every method checks its input first, so when one raises
    a BanditError, nothing has changed.
    """

    settings: Stored[Settings]
    arms: Stored[Arms]
    payloads: Stored[Payloads | None]
    attributes: Stored[Attributes]
    policy: Stored[AnyPolicy]
    guardrails: Stored[Guardrails]
    adviser: Stored[Adviser]
    even_split: Stored[EvenSplitEstimate]
    decisions: Stored[int]
    last_decision: Stored[float]  # its time
    _added_metrics: Stored[list[Any]]  # each one's name, its fields, and the decisions before it

    def __init__(self, spec: SessionSpec, solve: Solver = PlanRequest.solve) -> None:
        """Create an experiment with no data yet, from a session's description.

        `solve` computes the optimal designs that some policies need before they can choose.
        """
        self.spec, self._solve, traits, start = spec, solve, spec.traits(), spec.with_defaults()
        kind, half_life = POLICIES[spec.policy.type], getattr(spec.policy, "half_life", None)
        self.arms = arms = Arms(spec.arm_names(), spec.arm_vectors(), spec.vector_size or 0)
        self.payloads = Payloads([spec.values[n] for n in arms.names]) if spec.values else None
        control, fallback = arms.find(str(start.control)), arms.find(str(start.fallback))
        self.settings = Settings(
            control, start.margin, start.duration or 0.0, fallback, spec.traffic
        )
        self.attributes = Attributes(spec.attributes, spec.max_categories)
        # Then each request has a split of its own, and no one arm is the best.
        self.has_context = bool(traits.context_size) or arms.are_candidates
        self._is_randomised = kind.randomised
        self.decisions, self.last_decision, self._added_metrics = 0, 0.0, []

        self.outcomes: list[Outcome] = []
        self.reward = self._add_outcome(None, spec.reward, half_life)
        for name, metric in spec.metrics.items():
            self._add_outcome(name, metric)
        self.evidence = evidence = self.reward.evidence
        if self.attributes.categorical:
            evidence.segments = SegmentSums(arms, traits.family, evidence.sign, evidence.slots)
        if self.has_context and kind.randomised and not arms.are_candidates:
            floor = spec.policy.even_part
            evidence.personalising = PersonalisationSums(len(arms), floor, traits.family)
        self.guardrails = Guardrails(self.outcomes, self.settings, self.has_context)
        self.adviser = Adviser(self.settings, self.guardrails)
        self.even_split = EvenSplitEstimate()
        self.sync_outcomes_with_arms()

        self.policy = kind(spec.policy, traits, evidence)
        self.policy.constraints = self._traffic_constraints()
        self.model: Model = self.policy.model
        self.most_attribute_features = spec.most_context_size - (spec.context_size or 0)

    def _add_outcome(
        self, name: str | None, spec: OutcomeSpec, half_life: float | None = None, first: int = 0
    ) -> Outcome:
        randomised = self._is_randomised
        outcome = Outcome(name, spec, self.arms, self.spec.alpha, randomised, half_life, first)
        outcome.evidence.periods.set_length_for(self.settings.duration)
        if self.spec.attributes and randomised:
            outcome.evidence.covariates = Covariates(len(self.attributes.numeric), first)
        self.outcomes.append(outcome)
        return outcome

    def add_metric(self, name: str, spec: MetricSpec) -> None:
        """Add a metric, which counts from the next decision on."""
        self._added_metrics.append([name, spec.model_dump(), self.decisions])
        metric = self._add_outcome(name, spec, first=self.decisions)
        metric.arms_changed(self.settings.control, self.decisions)

    def set_duration(self, duration: float) -> None:
        """Change the seconds of traffic that are needed before the test can be advised to stop."""
        self.settings.duration = duration
        for outcome in self.outcomes:
            outcome.evidence.periods.set_length_for(duration)

    def record(self) -> Record:
        outcomes = {place: outcome.record() for place, outcome in enumerate(self.outcomes)}
        return {**super().record(), "outcomes": outcomes}

    def restore(self, record: Record) -> None:
        super().restore(record)
        for name, fields, first in self._added_metrics:
            self._add_outcome(name, MetricSpec.model_validate(fields), first=first)
        for place, outcome in enumerate(self.outcomes):
            outcome.restore(record["outcomes"][place])
        self.set_duration(self.settings.duration)
        self.policy.options = self.spec.policy.model_copy(update=self.settings.options)
        self.policy.constraints = self._traffic_constraints()

    @property
    def names(self) -> list[str]:
        return self.arms.names

    def name_of(self, choice: Choice) -> str:
        """Return the name of the arm or candidate that a decision chose."""
        return choice.candidate[0] if choice.candidate else self.arms.names[choice.arm]

    def offer(
        self,
        context: Numbers | None = None,
        eligible: Sequence[str] | None = None,
        candidates: Mapping[str, Numbers] | None = None,
    ) -> Offer:
        """Validate a request, and return the arms that it may choose from, with its context."""
        features, size = as_context(context, self.spec.context_size), self.spec.vector_size
        if size is None:
            if candidates is not None:
                raise InvalidInput("candidates cannot be used, as the session has no vector_size.")
            return Offer(self._allowed(eligible), features)
        if eligible is not None:
            raise InvalidInput("eligible cannot be used here: send only the eligible candidates.")
        if candidates is None:
            raise InvalidInput(
                f"candidates is required in this session: an object from name to {size} numbers."
            )
        return Offer(np.arange(len(candidates)), features, Candidates.of(candidates, size))

    def check_slots(self, slots: int, offer: Offer) -> None:
        """Raise InvalidInput unless the policy can rank `slots` different arms for this request."""
        if not (self.policy.randomised or self.spec.policy.takes_context):
            raise InvalidInput(
                f"slots cannot be used with policy {self.spec.policy.type}, which would take a "
                "slot's effect for the arm's; soft_ucb tells them apart."
            )
        if slots > len(offer.allowed):
            raise InvalidInput(
                f"slots: each of the {slots} needs an arm of its own, and the request offers "
                f"{len(offer.allowed)}; offer more, or ask for fewer slots."
            )

    def fallback_arms(self, offer: Offer, count: int) -> list[int]:
        """Return `count` different arms for a visitor who is not enrolled in the test.

        The fallback comes first if it is on offer, then the control, and then the rest in order.
        """
        allowed, settings = offer.allowed, self.settings
        usual = [arm for arm in (settings.fallback, settings.control) if arm in allowed]
        return list(dict.fromkeys([*usual, *allowed[:count].tolist()]))[:count]

    def choose(
        self,
        rng: np.random.Generator,
        count: int = 1,
        context: Numbers | None = None,
        eligible: Sequence[str] | None = None,
        traits: AttributeValues | None = None,
        now: float = 0.0,
    ) -> list[Choice]:
        """Choose an arm for each of `count` decisions. Pass their rewards to `count` later."""
        return self.choose_from(rng, count, self.offer(context, eligible), traits, now)

    def choose_from(
        self,
        rng: np.random.Generator,
        count: int,
        offer: Offer,
        traits: AttributeValues | None,
        now: float,
        slot: int = 0,
    ) -> list[Choice]:
        """Choose an arm for each of `count` decisions, from a request's already validated arms."""
        if not 1 <= count <= LARGEST_BATCH:
            raise InvalidInput(f"count must be from 1 to {LARGEST_BATCH:,}, not {count}.")
        request, choices = self._request(offer, traits, now, slot), []
        for draw in self._draws(rng, count, request.allowed, request.visit):
            source, first = draw.source, self.decisions
            arms = source.sample(rng, draw.size) if isinstance(source, Propensities) else source
            if len(arms) == 1:
                choices += self._issue(draw, {arms[0]: 1}, request)
                continue
            pulls = Counter(arms)
            alike = dict(
                zip(pulls, (each[:-2] for each in self._issue(draw, pulls, request)), strict=True)
            )
            choices += [Choice._make((*alike[arm], at, now)) for at, arm in enumerate(arms, first)]
        return choices

    def draw_for(self, rng: np.random.Generator, allowed: Ints, features: Floats | None) -> Draw:
        """Return the arm or probabilities that the policy would use, without making a decision."""
        self.plan()
        return self._draws(rng, 1, allowed, Visit(features) if self.has_context else None)[0]

    def repeat(self, choices: Sequence[Choice], traits: AttributeValues | None) -> None:
        """Re-apply one request's logged choices to the state, when a journal is replayed.

        The state changes as it did in `choose`, but no random number is drawn.
        """
        self.last_decision = choices[0].time
        self.attributes.segments_of(traits or {})
        self._prepare()
        if self.arms.are_candidates:
            for choice in choices:
                self.arm_of(self.name_of(choice))
        for mark, alike in groupby(choices, lambda choice: choice.mark):
            self._note_pulls(Counter(choice.arm for choice in alike), mark)

    def choose_cohorts(
        self,
        rng: np.random.Generator,
        count: int,
        context: Numbers | None = None,
        eligible: Sequence[str] | None = None,
        traits: AttributeValues | None = None,
        now: float = 0.0,
    ) -> list[tuple[Choice, int]]:
        """Make `count` decisions in bulk, and return each distinct choice with its count."""
        request, made = self._request(self.offer(context, eligible), traits, now, 0), []
        for draw in self._draws(rng, count, request.allowed, request.visit):
            source = draw.source
            pulls = (
                source.sample_pulls(rng, draw.size)
                if isinstance(source, Propensities)
                else Counter(source)
            )
            made += list(zip(self._issue(draw, pulls, request), pulls.values(), strict=True))
        return made

    def _request(
        self, offer: Offer, traits: AttributeValues | None, now: float, slot: int
    ) -> _Request:
        allowed, features, candidates = offer
        self.plan()
        self.last_decision = now
        if allowed is not self.arms.live or slot:
            self.arms.have_slots, self.arms.were_narrowed = self.arms.have_slots or slot > 0, True
        segments: tuple[int, ...] = ()
        numbers: tuple[float | None, ...] = ()
        if self.spec.attributes:
            segments = self.attributes.segments_of(traits := traits or {})
            numbers = self.attributes.numbers_of(traits)
            features = self.features_of(features, traits, segments)
        visit = Visit(features, candidates) if self.has_context else None
        return _Request(allowed, visit, segments, numbers, slot, now)

    def features_of(
        self, context: Floats | None, traits: AttributeValues, segments: tuple[int, ...]
    ) -> Floats | None:
        """Return a visitor's feature vector for the policy: the context, then any attributes."""
        if not self.spec.personalises:
            return context
        own = self.attributes.features(traits, segments, self.most_attribute_features)
        return own if context is None else np.concatenate([context, own])

    def arm_of(self, name: str) -> int:
        """Return the index of the arm with this name, first adding the arm if the name is new.

        Once the limit on arms is reached, new names share arm 0, `(other)`.
        """
        arms = self.arms
        if (arm := arms.index.get(name)) is not None:
            arms.have_overflowed |= arms.are_candidates and not arm  # it is itself named (other)
            return arm
        if len(arms) > min(self.spec.most_candidates, MOST_ROWS // len(self.outcomes) - 1):
            arms.have_overflowed = True
            return 0
        arms.add(name, np.zeros(0))
        for outcome in self.outcomes:
            outcome.make_room()
        self.model.arms_changed(len(arms) - 1)
        return len(arms) - 1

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
        try:
            named = np.array(sorted(set(map(self.arms.index.__getitem__, eligible))))
        except KeyError as unknown:
            named = np.array([self.arms.find(unknown.args[0], "eligible")])
        arms = self.arms
        allowed: Ints = named if len(arms.live) == len(arms.names) else named[arms.active[named]]
        if not len(allowed):
            raise StateConflict("eligible names only arms that are retired.")
        return arms.live if len(allowed) == len(arms.live) else allowed

    def _draws(
        self, rng: np.random.Generator, count: int, allowed: Ints, visit: Visit | None
    ) -> list[Draw]:
        self._prepare()
        if (serving := self.settings.serving) is None:
            return self.policy.choose(rng, count, allowed, visit)
        if allowed is not self.arms.live and serving not in allowed:
            best = self.judge().best(allowed)
            serving = int(allowed[0]) if best is None else best
        return [Draw.of([serving] * count)]

    def _prepare(self) -> None:
        """Refresh the guardrails' statuses and the policy's model, where they are stale."""
        if self.settings.serving is None:
            self._heed_guardrails()
            self.model.prepare()

    def _heed_guardrails(self) -> None:
        if self.guardrails.is_stale:
            self.guardrails.renew(self.arms.live.tolist(), self.adviser.advised)
            self._update_constraints()

    def review_advice(self) -> None:
        """Work out anew whether the test can stop, and let the policy adapt its traffic split."""
        before = self.adviser.advised
        if self.settings.duration:
            self.adviser.review(self.judge())
        if self.adviser.advised != before:
            self.guardrails.expire()
        self._update_constraints()

    def _update_constraints(self) -> None:
        if (constraints := self._traffic_constraints()) != self.policy.constraints:
            self.policy.constraints = constraints
            self.policy.drop_cache()

    def _traffic_constraints(self) -> TrafficConstraints:
        statuses = self.guardrails.breached, self.guardrails.open
        return TrafficConstraints(self.settings.control, *statuses, self.adviser.awaits_stop)

    def _issue(self, draw: Draw, pulls: Mapping[int, int], request: _Request) -> list[Choice]:
        """Record the decisions that a policy has just drawn, and return a `Choice` for each arm.

        `pulls` has each arm's number of decisions. Every choice gets the first decision's number.
        """
        serial, is_concluded = self.decisions, self.settings.serving is not None
        features, candidates = request.visit or (None, None)
        split = draw.source if isinstance(draw.source, Propensities) else None
        shared = (
            split.even_share if split else 0.0,
            split if self.arms.are_few else None,
            None if features is None else features.tobytes(),
            *(request.segments, request.numbers, request.slot),
        )
        rest = draw.mark, is_concluded, serial, request.time
        if candidates is None:
            self._note_pulls(pulls, draw.mark)
            return [
                Choice._make(
                    (arm, split.probabilities[arm] if split else 1.0, *shared, None, *rest)
                )
                for arm in pulls
            ]
        choices: list[Choice] = []
        by_arm: dict[int, int] = {}
        for place, made in pulls.items():
            arm = self.arm_of(candidates.names[place])
            chance = split.probabilities[place] if split else 1.0
            by_arm[arm] = by_arm.get(arm, 0) + made
            choices.append(Choice._make((arm, chance, *shared, candidates.at(place), *rest)))
        self._note_pulls(by_arm, draw.mark)
        return choices

    def _note_pulls(self, pulls: Mapping[int, int], mark: int) -> None:
        if (mark or self.has_context) and self.settings.serving is None:
            self.model.decided(pulls, mark)
        for arm, made in pulls.items():
            self.decisions += made
            self.arms.pulls[arm] += made
            self.arms.pending[arm] += made

    def count(self, settled: Sequence[Settled], outcome: int = REWARD) -> None:
        """Learn from decisions' final rewards, or a metric's values, given in decision order.

        `settled` has (choice, value) pairs. A value of None leaves its decision out.
        """
        if outcome != REWARD:
            self.outcomes[outcome].hold(settled)
            return
        for batch in in_batches(settled, self.reward.next_cut):
            self._learn(batch)

    def count_cohorts(self, cohorts: Sequence[Cohort], outcome: int = REWARD) -> None:
        """Learn from the rewards, or a metric's values, of decisions that were made in bulk."""
        count = self._learn if outcome == REWARD else self.outcomes[outcome].count
        if cohorts:
            count(Batch.of(cohorts))

    def _learn(self, batch: Batch) -> None:
        """Add a batch of rewards to the statistics and the policy's model.

        The advice on whether the test can stop is recomputed too, if that is due.
        """
        for choice, size, _ in batch.cohorts:
            self.arms.pending[choice.arm] -= size
        if fading := self.reward.fading:
            first = next((each.choice for each in batch.cohorts if not each.choice.concluded), None)
            self._fade(fading.advance(first.serial) if first else 1.0)
        counted = self.reward.count(batch)
        for choice, _, rewards in counted:
            if rewards:
                self.even_split.amend(choice, rewards.size, rewards.total)
        self.model.count(counted)
        if self.adviser.is_due(self.evidence):
            self.review_advice()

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
        """Replace the value that was counted for a decision, as when its reward comes late.

        `delay` is the seconds that a late value took, or None for a change that is in time.
        """
        revision = self.outcomes[outcome].revise(choice, old, new, delay)
        if revision and outcome == REWARD:
            self.even_split.amend(choice, *revision.change)
            self.model.revise(revision)

    def add_outside(
        self,
        arm: int,
        values: Totals,
        context: Numbers | None = None,
        outcome: int = REWARD,
        traits: AttributeValues | None = None,
        slot: int = 0,
        candidate: Candidate | None = None,
    ) -> None:
        """Learn from an arm's rewards, or a metric's values, that were collected elsewhere.

        They all share one context and one ranked position (`slot`). `traits` has the visitors'
        attributes. Without it, the rewards inform the predictions for every category of visitor.
        """
        if outcome != REWARD:
            self.outcomes[outcome].evidence.add_outside(arm, values)
            return
        features = as_context(context, self.spec.context_size)
        if self.spec.personalises:
            segments = () if traits is None else self.attributes.segments_of(traits)
            features = self.features_of(features, traits or {}, segments)
        if self.reward.fading:
            self._fade(self.reward.fading.after(values.size))
        self.evidence.add_outside(arm, values)
        self.model.add_outside(arm, values, Setting(features, slot, candidate))

    def add_history(self, history: HistoryTable) -> None:
        """Learn from a table of rewards that were collected elsewhere, oldest first."""
        counts = history.rewards[:, 0]
        weights = np.ones(len(counts))
        if fading := self.reward.fading:
            self._fade(fading.after(counts.sum()))
            weights = 2.0 ** ((counts.cumsum() - counts.sum()) / fading.half_life)
        for (arm, _), rows in zip(history.items, history.rows_of_items(), strict=True):
            count, total = weights[rows] @ history.rewards[rows, :2]
            self.evidence.add_outside(arm, history.totals(rows), (count, total))
        self.model.add_history(history, weights)

    def forget(self, choice: Choice) -> Choice:
        """Erase one decision's visitor data from the state, and return the choice without it.

        Its reward stays counted.
        """
        for outcome in self.outcomes:
            outcome.catch_up()
        freed = self.attributes.forget(choice.segments)
        for segment, outcome in product(freed, self.outcomes):
            for sums in (outcome.evidence.segments, outcome.evidence.covariates):
                if sums is not None:
                    sums.clear(segment)
        if (context := choice.features) is None:
            return choice._replace(segments=(), numbers=())
        first = self.spec.context_size or 0
        marked = freed if self.spec.personalises else ()
        self.model.forget(context, [first + self.attributes.place_of(each) for each in marked])
        return choice.without_visitor()

    def sync_outcomes_with_arms(self) -> None:
        """Update the statistics of the reward and each metric, after arms were added or retired."""
        for outcome in self.outcomes:
            outcome.arms_changed(self.settings.control, self.decisions)
        self.guardrails.expire()

    def plan_request(self) -> PlanRequest | None:
        """Return the optimal-design problem to be solved before the next `choose`, or None."""
        return self.model.plan_request() if self.settings.serving is None else None

    def plan(self) -> bool:
        """Solve any optimal designs that the policy needs. Return whether there were any."""
        has_planned = False
        while request := self.plan_request():
            self.install_plan(self._solve(request))
            has_planned = True
        return has_planned

    def install_plan(self, plan: PullPlan) -> None:
        """Give the policy a solved design, unless the policy no longer needs that one."""
        request = self.model.plan_request()
        if request is not None and request.key == plan.key:
            self.model.install_plan(plan)

    def judge(self) -> Judge:
        """Return an object that finds the leading arm and the winner from the rewards so far."""
        # Without pair sums, an arm's own mean would have the effect of its slots in it.
        is_relative = self.has_context or (self.arms.have_slots and not self.policy.randomised)
        return judge_of(self.evidence, is_relative, self.model.stage(), self.model.estimates)

    def reporter(self, rng: np.random.Generator) -> Reporter:
        """Return an object that builds the report from the experiment's present state."""
        self._heed_guardrails()
        serving = self.settings.serving
        return Reporter(
            self.judge(),
            self.outcomes,
            self.adviser,
            self.settings,
            self.policy,
            self.policy.shares(rng) if serving is None else Propensities.of_served([serving]),
            self.even_split,
            self.payloads,
            shows_slopes=not self.spec.personalises,
        )

    def report(self, rng: np.random.Generator, now: float = 0.0) -> Report:
        """Return the findings so far: each arm's results, any winner, and the advice."""
        return self.reporter(rng).report(self.last_decision, now)
