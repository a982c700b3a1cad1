"""Turn optimal weights into whole pulls, and build the result that reports both."""

from dataclasses import dataclass, replace

import numpy as np

from solvers.criteria.base import Criterion
from solvers.criteria.over_guesses import WorstOverGuesses
from solvers.criteria.registry import REPORTED, find_criterion
from solvers.design.exact.exchange import exact_design
from solvers.design.exact.general_exchange import GeneralExchange
from solvers.design.exact.guidance import Guidance
from solvers.design.exact.proof import prove
from solvers.design.exact.rounding import most_pulls, round_up
from solvers.design.guesses import PerGuessOptima
from solvers.design.prepared import PreparedProblem
from solvers.design.result import AllocationResult, BrokenConstraint, DesignResult, Sensitivities
from solvers.design.weights.certificate import Certificate
from solvers.design.weights.optimum import Optimum
from solvers.numerics.arrays import Ints, union
from solvers.numerics.design_space import DesignMeasure, DesignSpace
from solvers.numerics.limits import FEASIBLE
from solvers.problem import DesignProblem
from solvers.stopping import ShouldStop

_LEAST_GAIN_OVER_GIVEN_RUNS = (
    1.005  # given runs have round settings, so others must gain this factor
)


@dataclass(frozen=True)
class ChosenDesign:
    """The design that a solve has chosen: its optimal weights and, given a budget, its pulls."""

    optimum: Optimum
    support: Ints  # ascending: the arms that have weight or pulls
    pulls: Ints | None = None  # of each arm of `support`
    proven: float = 0.0  # a lower bound on an exact design's efficiency among all of its size


def choose_pulls(
    problem: DesignProblem,
    criterion: Criterion,
    optimum: Optimum,
    budget: float | None,
    should_stop: ShouldStop,
) -> ChosenDesign:
    """Turn optimal weights into whole pulls, by rounding up or by a search for an exact design.

    `budget` is a number of pulls or, with costs, the amount to spend. With None there are no pulls.
    """
    support = optimum.certificate.design.arms
    if budget is None:
        return ChosenDesign(optimum, support)
    if problem.rounding != "exact":
        certificate, pulls = round_up(optimum, budget, problem.tolerance)
        return ChosenDesign(replace(optimum, certificate=certificate), support, pulls)
    arms, counts = _exact_pulls(problem, criterion, optimum, budget, should_stop)
    if (problem.runs is None or problem.runs_may_change) and should_stop():
        optimum = replace(optimum, status="time_limit")
    proven = 0.0
    if problem.prove and not should_stop():
        arms, counts, proven = _proven(criterion, optimum.space, arms, counts, should_stop)
    support = union(support, arms)
    pulls = np.zeros(len(support), dtype=np.int64)
    pulls[support.searchsorted(arms)] = counts
    return ChosenDesign(optimum, support, pulls, proven)


def build_answer(
    prepared: PreparedProblem,
    criterion: Criterion,
    choice: ChosenDesign,
    budget: float | None,
    guess_optima: PerGuessOptima | None = None,
) -> DesignResult:
    """Build a solve's result: the chosen design and its value under each criterion that applies."""
    problem, optimum, support = prepared.problem, choice.optimum, choice.support
    space, certificate, allocation = optimum.space, optimum.certificate, None
    if budget is not None and choice.pulls is not None:
        whole = _Pulls(prepared, space, support, choice.pulls, budget)
        allocation = whole.described(criterion, certificate, guess_optima)
        if problem.rounding == "exact":
            proven = max(allocation.efficiency or 0, choice.proven)
            allocation = replace(allocation, exact_efficiency=proven)

    def value_of(each: Criterion) -> float | None:
        score = each.score(certificate.information)
        return each.value(space.per_pull(score)) if score > 0 else None

    kind = find_criterion(problem.criterion)
    kinds = filter(prepared.takes, dict.fromkeys([*REPORTED, kind]))
    criteria = {each.name: value_of(prepared.criterion(each)) for each in kinds}
    value = value_of(criterion) if isinstance(criterion, WorstOverGuesses) else criteria[kind.name]
    assert value is not None
    weights = certificate.design.weights_on(support)
    if space.costs is not None:
        weights = space.pulls_bought(support, weights)
        weights /= weights.sum() or 1
    is_real = support < len(prepared.arms)
    return DesignResult(
        criterion=kind.name,
        status=optimum.status,
        value=value,
        efficiency=certificate.efficiency,
        rank=space.rank,
        solver=optimum.engine,
        iterations=optimum.rounds,
        criteria=criteria,
        support=support[is_real],
        weights=weights[is_real],
        allocation=allocation and replace(allocation, pulls=allocation.pulls[is_real]),
        guesses=guess_optima.efficiencies(certificate.information, space) if guess_optima else None,
        sensitivities=_sensitivities(optimum) if problem.sensitivity else None,
    )


def _sensitivities(optimum: Optimum) -> Sensitivities:
    """Return the equivalence theorem's sensitivity function at each arm, and its upper bound.

    For D-optimality, these are each arm's prediction variance and the number of coefficients.
    """
    certificate = optimum.certify(optimum.certificate.design)
    bound = optimum.criterion.sensitivity_bound(certificate.score)
    return Sensitivities(optimum.space.prices(certificate.dual) * bound / certificate.score, bound)


def _exact_pulls(
    problem: DesignProblem,
    criterion: Criterion,
    optimum: Optimum,
    budget: float,
    should_stop: ShouldStop,
) -> tuple[Ints, Ints]:
    def score(arms: Ints, counts: Ints) -> float:
        return criterion.score(optimum.space.information(DesignMeasure(arms, counts / budget)))

    def search() -> tuple[Ints, Ints]:
        guidance = Guidance.from_optimum(criterion, optimum)
        guidance = replace(guidance, starts=problem.starts, tie_break=problem.tie_break)
        if GeneralExchange.is_needed(optimum.space):
            return GeneralExchange(criterion, guidance, budget).best_design(should_stop)
        return exact_design(criterion, guidance, int(budget), should_stop)

    if problem.runs is None:
        return search()
    given = np.unique(problem.runs, return_counts=True)
    needed = score(*given) * _LEAST_GAIN_OVER_GIVEN_RUNS
    if not problem.runs_may_change or needed >= criterion.score(optimum.certificate.information):
        return given
    return found if score(*(found := search())) > needed else given


def _proven(
    criterion: Criterion, space: DesignSpace, arms: Ints, counts: Ints, should_stop: ShouldStop
) -> tuple[Ints, Ints, float]:
    """Run branch and bound from an exact design. Return it or a better one, with a lower bound on
    its efficiency among all designs of its size."""
    budget, pulls = int(counts.sum()), np.zeros(len(space.arms), dtype=np.int64)
    pulls[arms] = counts
    most = most_pulls(space.limits.caps, len(pulls), budget)
    rows, base = space.rows(slice(None)), space.base * np.sqrt(budget)
    proof = prove(rows, base, criterion.guide().variance_loadings, pulls, most, should_stop)
    return np.flatnonzero(proof.pulls), proof.pulls[proof.pulls > 0], proof.efficiency


@dataclass(frozen=True)
class _Pulls:
    """Whole pulls of some arms, with what is needed to report their value and efficiency."""

    prepared: PreparedProblem
    space: DesignSpace
    arms: Ints
    pulls: Ints
    budget: float

    def described(
        self, criterion: Criterion, certificate: Certificate, guess_optima: PerGuessOptima | None
    ) -> AllocationResult:
        problem, space, total = self.prepared.problem, self.space, int(self.pulls.sum())
        shares = space.spending(self.arms, self.pulls) / self.budget
        # Money that is left over counts against a design, as the best weights would spend it.
        spent = total / self.budget if space.costs is None else max(float(shares.sum()), 1)
        information = space.information(DesignMeasure(self.arms, shares))
        score = criterion.score(information)
        # The bound is linear in the weights, so it stretches to the pulls that rounding up adds.
        fixed = certificate.pricing.fixed / certificate.pricing.bound
        ceiling = criterion.score(certificate.information) * (fixed + (1 - fixed) * spent)
        is_pulled = self.pulls > 0
        pulled = DesignMeasure(self.arms[is_pulled], self.pulls[is_pulled] / total)
        return AllocationResult(
            rounding=problem.rounding,
            budget=int(self.budget) if space.costs is None else total,
            pulls=self.pulls,
            total=total,
            value=criterion.value(space.per_pull(score, spent)),
            efficiency=min(1.0, certificate.efficiency * score / ceiling),
            error_bound=self.prepared.error_bound(information, self.budget),
            broken_constraints=broken_constraints(problem, pulled),
            guesses=guess_optima.efficiencies(information, space, spent) if guess_optima else None,
        )


def broken_constraints(
    problem: DesignProblem, design: DesignMeasure
) -> tuple[BrokenConstraint, ...]:
    """Return the problem's constraints that a design's weights violate by more than rounding."""
    broken = []
    for index, constraint in enumerate(problem.constraints):
        coefficients = np.asarray(constraint.coefficients)[design.arms].astype(float)
        value = float(coefficients @ design.weights)
        slack = max(2 * FEASIBLE * float(np.abs(coefficients) @ design.weights), 1e-300)
        below = constraint.min is not None and value < constraint.min - slack
        if below or (constraint.max is not None and value > constraint.max + slack):
            broken.append(BrokenConstraint(index, value, constraint.min, constraint.max))
    return tuple(broken)
