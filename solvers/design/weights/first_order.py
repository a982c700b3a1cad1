"""Optimal weights for pools with many columns, by gradient steps from equal weights."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from solvers.criteria.base import Criterion, SmoothCriterion
from solvers.criteria.worst_prediction import GOptimality
from solvers.design.weights.certificate import Certificate, certify_priced
from solvers.design.weights.engines.gradient import Ascent, Point, Smooth, diagonal_curvature
from solvers.design.weights.engines.newton import NEWTON
from solvers.design.weights.engines.projection import project_within
from solvers.design.weights.engines.worst_variance import SmoothedWorstVariance
from solvers.design.weights.optimum import OnRound, Optimum
from solvers.design.weights.start import Start, start_from, trial_start
from solvers.design.weights.support import reduce_support, support_bound
from solvers.design.weights.working_set import WorkingSetSearch
from solvers.numerics.arrays import Floats, Ints, largest, row_blocks, union
from solvers.numerics.design_space import DesignMeasure, DesignSpace, Subproblem
from solvers.numerics.information import Information
from solvers.numerics.linalg import weighted_gram
from solvers.stopping import ShouldStop, Status

NAME = "gradient"

_GAP_CUT = 0.02  # a round ends when it has cut the gap to this share
_STEPS_IN_ROUND = 60
_NEARLY_ALL = 0.7  # a working set with this share of the arms takes them all
_IDLE_ROUNDS = 5  # without a better bound
_MOST_LISTED = 50_000  # equal weights on more arms are no answer that anyone wants
_MOST_FOR_NEWTON = 4000  # arms
_MOST_REDUCED = 1000  # arms, for Carathéodory's reduction to be quick
_MOST_TARGETS = 20  # for each unit of rank; every step reads them all
_NEARLY_PROVEN = 1e-4  # a gap
_WORTH_A_START = 0.9  # from a less efficient design, Newton is slower than from its own start
_STEP_OVERHEAD = 2e7  # what the interpreter adds to a step, in floating-point operations


class FirstOrderSearch:
    """Finds optimal weights by projected gradient ascent on a changing working set of arms.

    It suits pools with many columns, and hands over to Newton's method once it has done as much
    work as that would probably take.
    """

    def __init__(
        self,
        criterion: Criterion,
        space: DesignSpace,
        tolerance: float,
        should_stop: ShouldStop,
    ) -> None:
        self._criterion, self._space = criterion, space
        self._tolerance, self._should_stop = tolerance, should_stop
        self._rounds, self._work = 0, 0.0
        self._zero_multipliers = np.zeros(len(space.limits.rows))
        self._smooth: Smooth = (
            criterion
            if isinstance(criterion, SmoothCriterion)
            else SmoothedWorstVariance(criterion.targets.rows(slice(None)))
        )

    @staticmethod
    def accepts(criterion: Criterion, space: DesignSpace) -> bool:
        """Whether gradient ascent can solve the problem, without many constraints or targets making
        each step costly."""
        if criterion.allows_singular or space.is_stacked or len(space.limits.rows) > space.rank:
            return False
        if isinstance(criterion, GOptimality):
            return len(criterion.targets) <= _MOST_TARGETS * space.rank
        return isinstance(criterion, SmoothCriterion)

    def run(self, on_round: OnRound) -> Optimum:
        """Optimise the weights until the tolerance is met or time is up, reporting each round."""
        best = latest = self._equal_weights()
        if best is None or latest is None:
            return self._by_newton(None, on_round)
        weights = latest.design.weights_on(latest.priced)
        is_listable, idle_rounds = len(latest.design.arms) <= _MOST_LISTED, 0
        has_sampled = False
        while not (is_listable and 1 - best.efficiency <= self._tolerance):
            if is_listable:
                on_round(self._rounds, best.efficiency, False, self._cut_short(best))
                if self._should_stop():
                    return self._optimum(best, "time_limit")
            if idle_rounds >= _IDLE_ROUNDS or self._newton_is_due(latest):
                return self._by_newton(best if is_listable else None, on_round)
            solved = self._round(latest, weights if self._rounds else None)
            if solved is None:
                return self._by_newton(None, on_round)
            latest, weights = solved, solved.design.weights_on(solved.priced)
            is_better = not is_listable or latest.efficiency > best.efficiency
            best, idle_rounds = (latest, 0) if is_better else (best, idle_rounds + 1)
            is_listable = True
            if not has_sampled and self._has_many_ties(best):
                # The last digits would be spent on weights that a sample then replaces.
                has_sampled, found = True, self._on_a_sample(best)
                if found and found.status == "optimal":
                    return found
        return self._reduced(best, on_round)

    def _equal_weights(self) -> Certificate | None:
        """Return the equal-weight design with its proven efficiency, as the search's start.

        Under caps or constraints, the weights are adjusted to obey them. Return None if that fails,
        or if the design is singular.
        """
        space, caps = self._space, self._space.limits.caps
        weights = np.ones(len(space.arms)) if caps is None else caps.copy()
        weights /= weights.sum()
        if space.limits.has_rows:
            nearest = self._projected(weights, 0 * weights, np.full(len(weights), weights.max()))
            if nearest is None:
                return None
            weights = nearest
        gram = space.base.T @ space.base
        is_white = space.arms.is_pool and not space.arms.span.is_ill_conditioned
        if space.gains is None and np.ptp(weights) == 0 and is_white:
            gram += np.eye(space.rank)
        else:
            for block in row_blocks(space.arms.raw):
                gram += weighted_gram(space.rows(block), weights[block])
        information = Information.of_gram(gram)
        if information is None:
            return None
        arms = np.flatnonzero(weights)
        return self._certify(
            DesignMeasure(arms, weights[arms]), information, self._zero_multipliers
        )

    def _round(self, latest: Certificate, weights: Floats | None) -> Certificate | None:
        """Run gradient ascent on a subset of the arms, and return the result with its efficiency.

        Return None if no nonsingular start is found. `weights` is None in the first round, when
        `latest` is the equal-weight design.
        """
        space, gap = self._space, 1 - latest.efficiency
        self._rounds += 1
        for damping in 4.0 ** -np.arange(8):
            if weights is None:
                if (start := self._first_step(latest, damping)) is None:
                    return None
                working = np.flatnonzero(start)
            else:
                start, working = weights, self._working_set(latest, weights)
            goal = max(_GAP_CUT * gap, self._tolerance / 2)
            if len(working) > _NEARLY_ALL * len(space.arms) and gap > self._tolerance:
                # Then pricing the rest between rounds would cost more than to carry them along.
                working, goal = space.limits.open_arms, self._tolerance / 2
            subproblem = space.on(working)
            point = self._climb(subproblem, start[working], goal, _STEPS_IN_ROUND)
            if point is not None:
                break
        else:
            return None
        self._work += len(space.arms) * space.rank**2
        return self._certify_weights(working, subproblem.rows, point)

    def _climb(
        self, subproblem: Subproblem, start: Floats, goal: float, steps: int
    ) -> Point | None:
        """Run gradient ascent until the optimality gap is within `goal`, or `steps` run out."""
        smooth = self._smooth
        ascent = Ascent(smooth, subproblem)
        if not isinstance(smooth, SmoothedWorstVariance):
            point = ascent.run(start, goal, steps, self._should_stop)
        else:
            point = smooth.minimise(ascent, start, goal, steps, self._should_stop)
        self._work += ascent.steps * (len(start) * self._space.rank**2 + _STEP_OVERHEAD)
        return point

    def _has_many_ties(self, best: Certificate) -> bool:
        """Whether a good design, not yet proven, has far more arms than any optimum needs."""
        is_large = len(best.design.arms) > max(3 * support_bound(self._space.rank), _MOST_REDUCED)
        return is_large and self._tolerance < 1 - best.efficiency < 10 * _NEARLY_PROVEN

    def _on_a_sample(self, dense: Certificate) -> Optimum | None:
        """Look for an optimal design that uses fewer arms than the design `dense`.

        It solves again on a random sample of that design's arms. This tends to work when very many
        arms are equally good, as on a grid. Return None if the design is small already, if there
        are caps or constraints, or if gradient ascent on the sample misses the tolerance. The
        caller must check the status of any other result.
        """
        design, space, bound = dense.design, self._space, support_bound(self._space.rank)
        # Gradient steps need more arms to spare than Newton's do.
        size = bound if bound <= _MOST_FOR_NEWTON / 3 else 3 * bound
        if len(design.arms) <= size or space.limits.caps is not None or space.limits.has_rows:
            return None
        arms = np.sort(np.random.default_rng(0).choice(design.arms, size, False, design.weights))
        if size == bound:
            return self._newton(trial_start(self._criterion, space, arms)).run(lambda *_: None)
        subproblem, weights = space.on(arms), np.full(size, 1 / size)
        point = self._climb(subproblem, weights, self._tolerance / 10, 3 * _STEPS_IN_ROUND)
        if point is None:
            return None
        proof = self._certify_weights(arms, subproblem.rows, point)
        is_proven = proof is not None and 1 - proof.efficiency <= self._tolerance
        return self._optimum(proof, "optimal") if proof and is_proven else None

    def _certify_weights(self, arms: Ints, rows: Floats, point: Point) -> Certificate | None:
        base, weights = self._space.base, point.weights
        information = Information.of_gram(weighted_gram(rows, weights) + base.T @ base)
        design = DesignMeasure(arms[weights > 0], weights[weights > 0])
        return (
            None if information is None else self._certify(design, information, point.multipliers)
        )

    def _first_step(self, equal: Certificate, damping: float) -> Floats | None:
        space, weights = self._space, equal.design.weights_on(equal.priced)
        if 1 - equal.efficiency <= self._tolerance:
            # All prices tie, so a sample of the arms does as well as any.
            kept = np.random.default_rng(0).choice(equal.design.arms, _MOST_LISTED, replace=False)
            prices = np.isin(equal.priced, kept).astype(float)
            return self._projected(weights, prices, np.full(len(weights), damping))
        prices = (equal.pricing.surplus * equal.pricing.scale + equal.pricing.level) / equal.score
        variances = space.arms.lengths * (1 if space.gains is None else space.gains)
        curvature = diagonal_curvature(self._smooth, weights, prices, variances)
        return self._projected(weights, prices, 0.5 * damping / curvature)

    def _projected(self, weights: Floats, prices: Floats, reach: Floats) -> Floats | None:
        limits = self._space.limits.on(np.arange(len(weights)))
        projected = project_within(weights, prices, reach, limits, self._zero_multipliers)
        return None if projected is None else projected[0]

    def _working_set(self, latest: Certificate, weights: Floats) -> Ints:
        """Return the arms to optimise next: those that have weight, and the most promising others.

        An unused arm is promising if the score's derivative in its weight is near the used arms'.
        """
        surplus = np.where(weights > 0, -np.inf, latest.pricing.surplus)
        if self._space.limits.caps is not None:
            surplus[self._space.limits.caps == 0] = -np.inf
        held = latest.design.arms
        average = float(latest.pricing.surplus[held] @ latest.design.weights)
        floor = min(average, 0) - min(max(2 * (1 - latest.efficiency), 0.002), 0.03)
        # Of arms that tie, as on a grid, rounding would pick a lopsided part; chance does not.
        noise = 0.02 * (1 - latest.efficiency) * np.random.default_rng(0).random(len(surplus))
        near = largest(surplus + noise, max(len(held), 10 * self._space.rank))
        return union(held, near[surplus[near] > floor])

    def _certify(
        self, design: DesignMeasure, information: Information, multipliers: Floats
    ) -> Certificate:
        """Return a design with a proven lower bound on its efficiency.

        `multipliers` are the constraints' Lagrange multipliers for maximising the log of the score.
        """
        smooth, root = self._smooth, information.root
        dual = (
            smooth.dual(root)
            if isinstance(smooth, SmoothedWorstVariance)
            else smooth.gradient(root)
        )
        multipliers = multipliers * smooth.score_of_root(root)
        return certify_priced(self._criterion, self._space, design, information, dual, multipliers)

    def _newton_is_due(self, latest: Certificate) -> bool:
        """Whether the gradient steps have cost about as much as Newton's method would."""
        rank = self._space.rank
        # Far from the optimum, most arms that have weight will lose it. Close to it, few will.
        is_close = 1 - latest.efficiency < _NEARLY_PROVEN
        arms = min(len(latest.design.arms), max(20 * rank, support_bound(rank) if is_close else 0))
        return arms <= _MOST_FOR_NEWTON and self._work > 20 * (
            arms**3 / 3 + 2 * arms**2 * rank + _STEP_OVERHEAD
        )

    def _reduced(self, best: Certificate, on_round: OnRound) -> Optimum:
        """Return a proven optimum on as few arms as can be found quickly."""
        design, optimum = best.design, self._optimum(best, "optimal")
        if len(design.arms) > _MOST_REDUCED:
            found = self._on_a_sample(best)
            return found if found and found.status == "optimal" else optimum
        weights = reduce_support(self._space.on(design.arms), design.weights)
        if weights.all():
            return optimum
        fewer = optimum.certify(DesignMeasure(design.arms[weights > 0], weights[weights > 0]))
        is_proven = 1 - fewer.efficiency <= self._tolerance
        return replace(optimum, certificate=fewer) if is_proven else self._by_newton(best, on_round)

    def _by_newton(self, best: Certificate | None, on_round: OnRound) -> Optimum:
        """Finish with Newton's method, and return the better of its design and `best`."""
        start, is_too_wide = None, 10 * self._space.rank > _MOST_FOR_NEWTON
        if best is not None and len(best.design.arms) <= _MOST_FOR_NEWTON / 2:
            if is_too_wide or best.efficiency > _WORTH_A_START:
                start = start_from(best.design, self._space)
        elif best is not None and is_too_wide:
            return self._optimum(best, "inaccurate")
        found = self._newton(start).run(on_round)
        if best is None or found.status == "optimal":
            return found
        return (
            found
            if found.certificate.efficiency > best.efficiency
            else self._optimum(best, found.status)
        )

    def _newton(self, start: Start | None) -> WorkingSetSearch:
        return WorkingSetSearch(
            self._criterion, self._space, NEWTON, self._tolerance, self._should_stop, start
        )

    def _cut_short(self, best: Certificate) -> Callable[[], Optimum]:
        return lambda: self._optimum(best, "time_limit")

    def _optimum(self, certificate: Certificate, status: Status) -> Optimum:
        return Optimum(self._criterion, self._space, certificate, None, self._rounds, status, NAME)
