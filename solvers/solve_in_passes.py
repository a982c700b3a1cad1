"""Finds designs on a pool that is too large for memory, by column generation.

Each round solves on a shortlist of arms, and then reads the whole pool once (a *pass*) to find the
arms that would improve the design most.

The reported bounds depend on the pool only through three maxima over its arms: of the criterion's
derivative in an arm's weight, and of the prediction variance under the weights and under the pulls.
Once the arms that attain those are on the shortlist, its bounds hold for the whole pool.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from solvers.design.allocation import ChosenDesign, build_answer, choose_pulls
from solvers.design.result import DesignResult
from solvers.design.weights.certificate import Certificate, certify_priced
from solvers.errors import ProblemTooLarge
from solvers.numerics.arrays import Floats, Ints, largest, union
from solvers.numerics.blocks import Block, PassStopped, RowBlocks
from solvers.numerics.design_space import DesignMeasure
from solvers.numerics.information import Information
from solvers.numerics.linalg import are_multiples
from solvers.numerics.shortlist import SelectionRule, shortlist
from solvers.numerics.span import QuadraticForm, find_span
from solvers.numerics.vectors import Vectors
from solvers.problem import DesignProblem, WholePool
from solvers.sizes import MAX_NUMBERS
from solvers.solve import Solve
from solvers.stopping import ShouldStop, Status

_ARMS_IN_A_PASS = 5000  # a pass keeps so many arms of highest price, and draws as many again
_NUMBERS_IN_A_PASS = 5_000_000  # the most entries of those arms, so a wide pool keeps fewer
_MOST_CARRIED = 3  # the weights are final once their support is so many times what a pass keeps
_PATIENCE = 3  # the weights are final if so many passes have not cut the gap by a fifth
_WIDE_RANK = 100  # from here, the last digits on a shortlist take longer than a pass
_WORTH_A_PASS = 1e-4  # the least relative gain of an exact design that earns another pass
_MOST_RESTARTED = 100_000  # runs; with more, rounding loses nothing worth a search


@dataclass(frozen=True)
class PassResult:
    """The design after one pass over a large pool, with bounds that hold for the whole pool.

    The result's arms are positions in `shortlist`.
    """

    shortlist: Block
    result: DesignResult


class _Convergence:
    """Records each pass's progress, and decides when further passes would not help."""

    def __init__(self, tolerance: float, most_support: int) -> None:
        self._tolerance, self._most_support = tolerance, most_support
        self._gaps, self._pulls_score = [1.0], 0.0
        self.weights_are_final = False
        self.pulls_have_gained = True

    @property
    def gap(self) -> float:
        """The latest weights' optimality gap over the whole pool: 1 less their efficiency."""
        return self._gaps[-1]

    def record(self, certificate: Certificate, pulls_score: float) -> None:
        """Record a pass: the weights' certificate over the whole pool, and the pulls' score."""
        gaps = self._gaps
        gaps.append(1 - certificate.efficiency)
        is_stalled = min(gaps[-_PATIENCE:]) > 0.8 * min(gaps[:-_PATIENCE], default=np.inf)
        is_too_large = len(certificate.design.arms) > self._most_support
        if self.gap <= self._tolerance or is_stalled or is_too_large:
            self.weights_are_final = True
        self.pulls_have_gained = pulls_score > self._pulls_score * (1 + _WORTH_A_PASS)
        self._pulls_score = pulls_score

    def final_status(self, result: DesignResult, is_exact: bool) -> Status:
        """Return the finished solve's status: `optimal`, `inaccurate` or `time_limit`.

        Weights that meet the tolerance are `optimal` even if time ran out, unless an exact design
        was asked for.
        """
        is_proven = self.gap <= self._tolerance
        if result.status == "time_limit" and (is_exact or not is_proven):
            return "time_limit"
        return "optimal" if is_proven else "inaccurate"


class SolveInPasses:
    """Solves a design problem on a pool that is too large for memory, by reading it repeatedly."""

    def __init__(
        self,
        blocks: RowBlocks,
        problem_on: Callable[[Block], DesignProblem],
        pinned: Block,
        distinct: int,
        should_stop: ShouldStop,
    ) -> None:
        """Find the pool's span and a first shortlist of arms, which takes a few reads of the pool.

        `problem_on` builds the design problem for a shortlist. Every shortlist includes the
        `pinned` arms. `distinct` is the least number of different arms that the budget needs.
        """
        self._blocks, self._problem_on, self._should_stop = blocks, problem_on, should_stop
        self._needed = distinct + len(pinned)
        if 4 * self._needed * blocks.columns > MAX_NUMBERS:
            raise ProblemTooLarge(
                f"budget: from a pool this large, at most {MAX_NUMBERS // 4 // blocks.columns:,} "
                "different arms can be picked, existing ones included."
            )
        self._whole = WholePool(find_span(blocks), len(blocks))
        usual = min(_ARMS_IN_A_PASS, _NUMBERS_IN_A_PASS // blocks.columns)
        self._count = max(usual, self._whole.span.rank, 2 * self._needed)
        self._arms, self._always = self._first_shortlist(pinned)

    def rounds(self) -> Iterator[PassResult]:
        """Yield the best design so far after each pass over the pool, until it improves no more.

        All but the last have the status `time_limit`. The first is yielded even if time is up.
        """
        solve, choice = self._solve(), None
        problem = solve.prepared.problem
        budget, is_exact = problem.budget, problem.rounding == "exact"
        if budget is not None:
            solve.check_budget(budget)
        convergence = _Convergence(problem.tolerance, _MOST_CARRIED * self._count)
        while True:
            is_first, old_arms = choice is None, self._arms.indices
            choice = self._design_on_shortlist(solve, choice, convergence)
            pulled = self._information_of_pulls(choice, budget)
            try:
                solve, choice = self._price_pool(
                    choice, pulled, convergence.weights_are_final, may_stop=not is_first
                )
            except PassStopped:
                return
            convergence.record(
                choice.optimum.certificate, 1.0 if pulled is None else solve.criterion.score(pulled)
            )
            pulls_may_gain = (
                is_exact
                and convergence.pulls_have_gained
                and self._runs_of(choice)
                and not np.isin(self._arms.indices, old_arms).all()
            )
            is_done = convergence.weights_are_final and not pulls_may_gain
            result = build_answer(solve.prepared, solve.criterion, choice, budget)
            status = convergence.final_status(result, is_exact) if is_done else "time_limit"
            yield PassResult(self._arms, replace(result, status=status))
            if is_done or self._should_stop():
                return

    def _design_on_shortlist(
        self, solve: Solve, previous: ChosenDesign | None, convergence: _Convergence
    ) -> ChosenDesign:
        """Optimise the weights on the shortlist, unless they are final, and choose the pulls."""
        problem = solve.prepared.problem
        if previous is not None and convergence.weights_are_final:
            optimum = previous.optimum
        else:
            rough_tolerance = convergence.gap / 50
            if self._whole.span.rank >= _WIDE_RANK and rough_tolerance > problem.tolerance:
                solve = self._solve(rough_tolerance)
            optimum = solve.optimise(problem.budget)
            if previous is not None and optimum.status == "time_limit":
                # A search that was cut short may be worse than the one before.
                optimum = replace(previous.optimum, status="time_limit")
                convergence.weights_are_final = True
        stated = replace(solve.prepared.problem, starts=self._runs_of(previous))
        return choose_pulls(stated, solve.criterion, optimum, problem.budget, self._should_stop)

    def _solve(self, tolerance: float | None = None) -> Solve:
        stated = self._problem_on(self._arms)
        problem = replace(stated, whole_pool=self._whole, tolerance=tolerance or stated.tolerance)
        return Solve(problem, self._should_stop, None)

    def _first_shortlist(self, pinned: Block) -> tuple[Block, Ints]:
        """Return the first shortlist of arms, and the indices of the arms that all shortlists keep.

        The shortlist has the arms of highest leverage, and a sample drawn by leverage. The kept
        arms are the `pinned` ones, and enough others to span the pool.
        """
        span, arms = self._whole.span, pinned
        missing: Floats = np.eye(span.rank)
        while missing.size:
            wanted = SelectionRule(self._forms(missing), self._count, self._count)
            arms = arms.join(shortlist(self._blocks, [wanted], lambda: False))
            # In these coordinates, some arm reaches at least 1 in every direction.
            spanning, missing = Vectors(arms.rows, span).spanning(np.arange(len(arms)), 0.01)
        return arms, union(pinned.indices, arms.indices[spanning])

    def _price_pool(
        self, choice: ChosenDesign, pulled: Information | None, is_proven: bool, may_stop: bool
    ) -> tuple[Solve, ChosenDesign]:
        """Read the pool once, and renew the shortlist with the arms that would help most.

        Return a `Solve` for the new shortlist, and the same design re-indexed to it, with an
        efficiency that holds for the whole pool. `is_proven` says that an earlier pass has already
        checked these weights against the whole pool.
        """
        optimum, old = choice.optimum, self._arms
        space, proof, count = optimum.space, optimum.certificate, self._count
        kept = [choice.support, proof.working, old.indices.searchsorted(self._always)]
        wanted, dual, root = [], proof.dual, proof.information.root
        if is_proven:
            kept.append(largest(space.arms.forms(dual), self._needed))
            kept.append(largest(space.arms.forms(root), 1))
        else:
            wanted.append(SelectionRule(self._forms(dual), count, count, proof.pricing.level))
            if not are_multiples(dual, root):  # as they are for D
                wanted.append(SelectionRule(self._forms(root), count // 10))
        if pulled is not None:
            wanted.append(SelectionRule(self._forms(pulled.root), count))
        arms, should_stop = old.take(union(*kept)), self._should_stop if may_stop else lambda: False
        # Weights that are already priced, and have no pulls, leave nothing to look for.
        self._arms = arms.join(shortlist(self._blocks, wanted, should_stop)) if wanted else arms

        def moved(arms: Ints) -> Ints:
            return self._arms.indices.searchsorted(old.indices[arms])

        solve = self._solve()
        space = solve.prepared.space(solve.prepared.problem.budget)
        criterion = solve.criterion.equivalent(space)
        design = DesignMeasure(moved(proof.design.arms), proof.design.weights)
        priced = certify_priced(criterion, space, design, proof.information, dual, np.zeros(0))
        optimum = replace(
            optimum,
            criterion=criterion,
            space=space,
            certificate=replace(priced, working=moved(proof.working)),
            anchor=self._arms.indices.searchsorted(self._always),
        )
        return solve, replace(choice, optimum=optimum, support=moved(choice.support))

    def _forms(self, factor: Floats) -> QuadraticForm:
        return QuadraticForm(self._whole.span, factor, self._whole.count)

    @staticmethod
    def _information_of_pulls(choice: ChosenDesign, budget: int | None) -> Information | None:
        """Return the whole pulls' information matrix, in coordinates that all shortlists share."""
        if choice.pulls is None or budget is None:
            return None
        shares = DesignMeasure(choice.support, choice.pulls / budget)
        return choice.optimum.space.information(shares)

    @staticmethod
    def _runs_of(choice: ChosenDesign | None) -> list[Ints]:
        """Return starts for an exchange search: a list with this design, as the arm of each run.

        The list is empty if there is no design in whole pulls, or if it has too many runs.
        """
        if choice is None or choice.pulls is None or choice.pulls.sum() > _MOST_RESTARTED:
            return []
        return [np.repeat(choice.support, choice.pulls)]
