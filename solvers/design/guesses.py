"""The locally optimal design for each guess at the model, and efficiencies against those."""

from dataclasses import dataclass, replace

import numpy as np

from solvers.criteria.base import Criterion
from solvers.criteria.over_guesses import AverageOverGuesses, WorstOverGuesses
from solvers.design.prepared import PreparedProblem
from solvers.design.result import GuessEfficiencies
from solvers.design.weights.optimum import Optimum
from solvers.numerics.arrays import Floats
from solvers.numerics.design_space import DesignSpace
from solvers.numerics.information import Information
from solvers.problem import DesignProblem
from solvers.stopping import ShouldStop, Status

_REPORTED_GAP = 2e-4  # the accuracy of each guess's optimum, where it is only reported


@dataclass(frozen=True)
class PerGuessOptima:
    """The best score that any design can reach under each guess at the model, taken alone.

    A robust design's efficiency under a guess is measured against that score.
    """

    average: AverageOverGuesses
    ceilings: Floats  # for each guess, a log score per pull that no design passes
    efficiency: float  # each ceiling is reached to within this share
    status: Status  # to report if that efficiency falls short of the tolerance

    @classmethod
    def of(
        cls,
        prepared: PreparedProblem,
        kind: type[Criterion],
        budget: float | None,
        should_stop: ShouldStop,
    ) -> "PerGuessOptima":
        """Solve the problem once under each guess alone, and keep a bound on each best score."""
        average = prepared.criterion(kind)
        assert isinstance(average, AverageOverGuesses)
        logs, proven = np.zeros((2, len(average.weights)))
        guesses = prepared.problem.guesses
        # For the average criterion these optima only serve the report, so a few digits will do.
        enough = 1.0 if guesses and guesses.robust == "worst" else 1 - _REPORTED_GAP
        for guess, columns in enumerate(average.arms.columns):
            alone = PreparedProblem(_under_one_guess(prepared.problem, columns))
            value, proven[guess] = _best_value(alone, kind, budget, enough, should_stop)
            logs[guess] = average.each.log_score_of(guess, value)
        ceilings = logs - np.log(np.maximum(proven, 1e-12))
        status: Status = "time_limit" if should_stop() else "inaccurate"
        return cls(average, ceilings, float(proven.min()), status)

    @property
    def worst(self) -> WorstOverGuesses:
        """The maximin criterion, which maximises a design's lowest efficiency under any guess."""
        return WorstOverGuesses(self.average.arms, self.average.each, self.ceilings)

    def discounted(self, optimum: Optimum, tolerance: float) -> Optimum:
        """Return a maximin result whose proven efficiency allows for inexact per-guess optima.

        Each guess's best score is known only to within a factor, so the efficiency is multiplied by
        the worst such factor. If it then misses `tolerance`, the status is no longer `optimal`.
        """
        proof = optimum.certificate
        proof = replace(proof, efficiency=proof.efficiency * self.efficiency)
        if optimum.status == "optimal" and 1 - proof.efficiency > tolerance:
            return replace(optimum, certificate=proof, status=self.status)
        return replace(optimum, certificate=proof)

    def efficiencies(
        self, information: Information, space: DesignSpace, spent: float = 1.0
    ) -> GuessEfficiencies:
        """Return a design's worst and median efficiency over the guesses.

        `spent` is the sum of the design's weights.
        """
        with np.errstate(divide="ignore"):
            logs = self.average.each.log_scores(information.root) + np.log(space.per_pull(1, spent))
        unseen = np.abs(information.null_space.mT @ self.average.directions)
        is_blind = unseen.max(axis=(1, 2), initial=0) > 1e-9
        own = np.where(is_blind, 0, np.exp(np.minimum(logs - self.ceilings, 0)))
        median = np.quantile(own, 0.5, weights=self.average.weights, method="inverted_cdf")
        return GuessEfficiencies(len(own), float(own.min()), float(median))


def _best_value(
    prepared: PreparedProblem,
    kind: type[Criterion],
    budget: float | None,
    enough: float,
    should_stop: ShouldStop,
) -> tuple[float, float]:
    """Optimise until the efficiency is `enough`. Return the value, and the proven efficiency."""
    criterion, space, reached = prepared.criterion(kind), prepared.space(budget), [0.0]
    proof = prepared.optimise(
        criterion,
        space,
        lambda: reached[-1] >= enough or should_stop(),
        lambda _, efficiency, *__: reached.append(efficiency),
    ).certificate
    return criterion.value(space.per_pull(criterion.score(proof.information))), proof.efficiency


def _under_one_guess(problem: DesignProblem, columns: slice) -> DesignProblem:
    targets, interest, prior = problem.targets, problem.interest, problem.prior
    elsewhere, region = problem.existing_elsewhere, problem.region_root
    return replace(
        problem,
        arms=np.ascontiguousarray(problem.arms[..., columns]),
        guesses=None,
        targets=None if targets is None else np.asarray(targets)[:, columns],
        interest=None if interest is None else interest[columns],
        prior=None if prior is None else prior[:, columns],
        region_root=None if region is None else region[columns],
        existing_elsewhere=elsewhere and replace(elsewhere, rows=elsewhere.rows[:, columns]),
        likely_support=None,
        solver="auto",
        tolerance=problem.tolerance / 10,
    )
