"""Solve an optimal-design problem on a pool of vectors, and prove how efficient the result is."""

import math
from collections.abc import Callable
from dataclasses import replace

from solvers.criteria.base import SmoothCriterion
from solvers.criteria.registry import find_criterion
from solvers.design.allocation import build_answer, choose_pulls
from solvers.design.exact.exchange import NoExactDesign
from solvers.design.guesses import PerGuessOptima
from solvers.design.prepared import PreparedProblem
from solvers.design.result import DesignResult, OnProgress, SolveProgress
from solvers.design.weights.optimum import Optimum
from solvers.errors import InvalidProblem, TooFewRuns
from solvers.problem import DesignProblem
from solvers.stopping import ShouldStop, first_half

_MOST_BUDGETS_TRIED = 50  # by rounding, once the weights reach a precision


def solve_design(
    problem: DesignProblem,
    should_stop: ShouldStop | None = None,
    on_progress: OnProgress | None = None,
) -> DesignResult:
    """Find the optimal design and prove its efficiency. Raises InvalidProblem.

    Once `should_stop` says so, the best design so far comes back with the status `time_limit`.
    Otherwise the same problem always gives the same answer.
    """
    solve = Solve(problem, should_stop or (lambda: False), on_progress)
    if problem.precision is not None:
        return solve.for_precision(problem.precision)
    return solve.for_budget(problem.budget or problem.spend)


class Solve:
    """The solve of one design problem: check it, optimise the weights, and round them to pulls."""

    def __init__(
        self, problem: DesignProblem, should_stop: ShouldStop, on_progress: OnProgress | None
    ) -> None:
        self._kind = kind = find_criterion(problem.criterion)
        self.prepared = PreparedProblem(problem)
        self.prepared.check_uses_targets(kind)
        self.criterion = self.prepared.criterion(kind)
        self._should_stop, self._on_progress = should_stop, on_progress
        exact, criterion = problem.rounding == "exact", self.criterion
        is_provable = isinstance(criterion, SmoothCriterion) and not criterion.allows_singular
        if problem.prove and not (
            exact and problem.budget and is_provable and not problem.constraints
        ):
            raise InvalidProblem(
                "prove: it needs an exact design with a budget and no constraints, under D, A, or "
                "I for targets that take every coefficient."
            )
        is_general = problem.is_stacked or problem.costs is not None or problem.choices
        if is_general and (problem.prove or problem.precision is not None):
            raise InvalidProblem(
                f"{'prove' if problem.prove else 'precision'}: it cannot be combined with several "
                "guesses, arms of several rows, targets by name, spend or subjects."
            )
        if problem.sensitivity and (is_general or not self.prepared.space(problem.budget).is_plain):
            raise InvalidProblem(
                "sensitivity: with existing pulls, a ridge or limits, no one bound holds for every "
                "arm; leave it out."
            )
        self._guess_optima: PerGuessOptima | None = None
        self._least = max(1, self.prepared.least_budget(self.criterion)) if exact else 1

    def for_budget(self, budget: float | None) -> DesignResult:
        """Return the optimal design for a budget: a number of pulls or, with costs, an amount to
        spend. With None, return weights alone."""
        prepared, guesses = self.prepared, self.prepared.problem.guesses
        if prepared.problem.budget is not None:
            self.check_budget(prepared.problem.budget)
        if guesses is not None:
            own = PerGuessOptima.of(prepared, self._kind, budget, first_half(self._should_stop))
            self._guess_optima = own
            self.criterion = own.worst if guesses.robust == "worst" else self.criterion
        return self._answer(self.optimise(budget), budget, self._should_stop)

    def for_precision(self, precision: float) -> DesignResult:
        """Return a design with about the fewest pulls whose error bound is at most `precision`."""
        prepared = self.prepared
        if prepared.depends_on_budget:
            optimum, budget = self._search_budget(precision)
        else:
            optimum = self.optimise(None)
            budget = self._budget_for(optimum, 1, precision)
        # Rounding can lose what the weights had reached, or find no design of that size.
        for attempts_left in reversed(range(_MOST_BUDGETS_TRIED)):
            try:
                result = self._answer(optimum, budget, self._should_stop)
            except NoExactDesign:
                if not attempts_left or self._should_stop():
                    raise
                following = budget + 1
            else:
                assert result.allocation is not None
                excess = result.allocation.error_bound / precision
                if excess <= 1:
                    return result
                if self._should_stop():
                    return replace(result, status="time_limit")
                following = max(budget + 1, math.floor(budget * excess**2))
            if budget >= prepared.most_budget:
                break
            budget = min(following, prepared.most_budget)
            optimum = self.optimise(budget) if prepared.depends_on_budget else optimum
        raise self._out_of_reach(precision, budget)

    def _search_budget(self, precision: float) -> tuple[Optimum, int]:
        """Find the least budget whose optimal weights reach the precision: grow, then bisect."""
        prepared = self.prepared
        if prepared.has_existing:
            reached = prepared.error_bound(prepared.existing_information, 1)
            if reached <= precision:
                raise InvalidProblem(
                    f"precision {precision:g} needs no further pulls: the existing ones already "
                    f"give an error bound of {reached:.4g}."
                )
        self.check_budget(self._least)
        too_few, too_many, budget = self._least - 1, prepared.most_budget + 1, self._least
        enough: tuple[Optimum, int] | None = None
        while too_many - too_few > 1:
            try:
                optimum = self.optimise(budget)
            except InvalidProblem:
                if budget == self._least:
                    raise
                too_many = budget  # max_pulls leaves the constraints no room for so many
            else:
                if prepared.error_bound(optimum.certificate.information, budget) <= precision:
                    enough, too_many = (optimum, budget), budget
                else:
                    too_few = budget
                if self._should_stop():
                    optimum, budget = enough or (optimum, budget)
                    return replace(optimum, status="time_limit"), budget
            budget = min(4 * budget, (too_few + too_many) // 2)
        if enough is None:
            raise self._out_of_reach(precision, too_few)
        return enough

    def _budget_for(self, optimum: Optimum, budget: int, precision: float) -> int:
        """Return the budget at which these weights would reach `precision`, or refuse if too large.

        It scales the given `budget`, since the error bound falls as 1/√budget.
        """
        excess = self.prepared.error_bound(optimum.certificate.information, budget) / precision
        if excess > math.sqrt(self.prepared.most_budget / budget):
            raise self._out_of_reach(precision, self.prepared.most_budget)
        return max(self._least, math.ceil(budget * excess**2))

    def _out_of_reach(self, precision: float, budget: int) -> InvalidProblem:
        limit = "max_pulls allows" if self.prepared.problem.max_pulls else "can be planned"
        return InvalidProblem(
            f"precision {precision:g} is out of reach of the {budget:,} pulls that {limit}."
        )

    def check_budget(self, budget: int) -> None:
        """Refuse a budget that is too small for an exact design, or too large for `max_pulls`."""
        prepared = self.prepared
        if budget < self._least:
            further = " further" if prepared.has_existing else ""
            shortfall = f"budget {budget} is too small for an exact design"
            if prepared.problem.choices is not None:
                shortfall = f"subjects: {budget} are too few"
            raise TooFewRuns(
                f"{shortfall}: at least {self._least}"
                f"{further} runs are needed to estimate {self.criterion.estimand}."
            )
        if budget > prepared.most_budget:
            raise InvalidProblem(
                f"max_pulls {prepared.problem.max_pulls} leaves room for only "
                f"{prepared.most_budget} pulls, and the budget needs {budget}."
            )

    def optimise(self, budget: float | None) -> Optimum:
        """Find the optimal weights for a budget, with a certificate of their efficiency."""
        prepared = self.prepared

        def report(
            round_: int, efficiency: float, blocking: bool, best: Callable[[], Optimum]
        ) -> None:
            if self._on_progress is not None:
                self._on_progress(
                    SolveProgress(
                        round_, efficiency, blocking, lambda: self._checkpoint(best(), budget)
                    )
                )

        is_exact = prepared.problem.rounding == "exact"
        # The runs are what will be made, so slow weights must leave time to search for them.
        should_stop = (
            first_half(self._should_stop)
            if is_exact and prepared.problem.runs is None
            else self._should_stop
        )
        optimum = prepared.optimise(self.criterion, prepared.space(budget), should_stop, report)
        if self._guess_optima and self.criterion is not self._guess_optima.average:
            optimum = self._guess_optima.discounted(optimum, prepared.problem.tolerance)
        if is_exact:
            unfinished = replace(optimum, status="time_limit")
            report(optimum.rounds, optimum.certificate.efficiency, False, lambda: unfinished)
        return optimum

    def _checkpoint(self, optimum: Optimum, budget: float | None) -> DesignResult:
        precision = self.prepared.problem.precision
        if budget is None and precision is not None:
            budget = self._budget_for(optimum, 1, precision)
        return self._answer(optimum, budget, lambda: True)

    def _answer(self, optimum: Optimum, budget: float | None, stop: ShouldStop) -> DesignResult:
        choice = choose_pulls(self.prepared.problem, self.criterion, optimum, budget, stop)
        return build_answer(self.prepared, self.criterion, choice, budget, self._guess_optima)
