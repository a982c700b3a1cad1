"""Designs on a pool that is too large for memory, by column generation.

Each round solves on a shortlist of arms, and then reads the whole pool once (a *pass*) to find the
arms that would improve the design most.

An answer depends on the pool only through the highest values of three quadratic forms: the arms'
prices under the dual, and their variances under the weights and under the pulls. Once the arms with
those values are on the shortlist, every bound worked out there holds for the whole pool.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from solvers.design.allocation import Choice, build_answer, choose_pulls
from solvers.design.result import DesignResult
from solvers.design.weights.certificate import certify_priced
from solvers.errors import ProblemTooLarge
from solvers.numerics.arrays import Floats, Ints, largest, union
from solvers.numerics.blocks import Block, Blocks, PassStopped
from solvers.numerics.information import Information
from solvers.numerics.linalg import are_multiples
from solvers.numerics.shortlist import Wanted, shortlist
from solvers.numerics.space import DesignMeasure
from solvers.numerics.span import Forms, find_span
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
class Round:
    """The design after one pass over a large pool, with bounds that hold for the whole pool.

    The result's arms are positions in `shortlist`.
    """

    shortlist: Block
    result: DesignResult


class SolveInPasses:
    """Solves a design problem on a pool that is too large for memory, by reading it repeatedly."""

    def __init__(
        self,
        blocks: Blocks,
        problem_on: Callable[[Block], DesignProblem],
        pinned: Block,
        distinct: int,
        should_stop: ShouldStop,
    ) -> None:
        """`problem_on` states the problem on a shortlist, which always has the `pinned` arms.

        `distinct` is the least number of different arms that the budget needs.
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

    def rounds(self) -> Iterator[Round]:
        """Yield the best design so far after each pass over the pool, until it improves no more.

        All but the last have the status `time_limit`. The first is yielded even if time is up.
        """
        solve = self._solve()
        problem, is_wide = solve.prepared.problem, self._whole.span.rank >= _WIDE_RANK
        budget, is_exact = problem.budget, problem.rounding == "exact"
        if budget is not None:
            solve.check_budget(budget)
        choice, gaps, worth, settled = None, [1.0], 0.0, False
        while True:
            optimum = None if choice is None else choice.optimum
            if optimum is None or not settled:
                tolerance = max(problem.tolerance, gaps[-1] / 50 if is_wide else 0)
                solve = solve if tolerance == problem.tolerance else self._solve(tolerance)
                found = solve.optimise(budget)
                # A search that was cut short may be worse than the one before.
                settled = optimum is not None and found.status == "time_limit"
                optimum = optimum if optimum and settled else found
                optimum = replace(optimum, status="time_limit") if settled else optimum
            stated = replace(solve.prepared.problem, starts=self._runs_of(choice))
            is_first, earlier = choice is None, self._arms.indices
            choice = choose_pulls(stated, solve.criterion, optimum, budget, self._should_stop)
            pulled = self._information_of_pulls(choice, budget)
            try:
                solve, choice = self._priced(choice, pulled, settled, may_stop=not is_first)
            except PassStopped:
                return
            result = build_answer(solve.prepared, solve.criterion, choice, budget)
            gaps.append(1 - choice.optimum.certificate.efficiency)
            settled = settled or self._are_weights_done(choice, gaps, problem.tolerance)
            has_new_arms = not np.isin(self._arms.indices, earlier).all()
            now = 1.0 if pulled is None else solve.criterion.score(pulled)
            gain = now / (worth or now / 2) - 1
            may_gain = is_exact and self._runs_of(choice) and has_new_arms and gain > _WORTH_A_PASS
            worth, is_done = now, settled and not may_gain
            status: Status = "optimal" if gaps[-1] <= problem.tolerance else "inaccurate"
            if not is_done or (result.status == "time_limit" and (is_exact or status != "optimal")):
                status = "time_limit"
            yield Round(self._arms, replace(result, status=status))
            if is_done or self._should_stop():
                return

    def _solve(self, tolerance: float | None = None) -> Solve:
        stated = self._problem_on(self._arms)
        problem = replace(stated, whole_pool=self._whole, tolerance=tolerance or stated.tolerance)
        return Solve(problem, self._should_stop, None)

    def _first_shortlist(self, pinned: Block) -> tuple[Block, Ints]:
        """Return the first shortlist, and the arms that every shortlist must keep so as to span.

        It has the arms of highest leverage, and a sample drawn by leverage. Each direction has the
        same total leverage, so such a sample seldom misses one.
        """
        span, arms = self._whole.span, pinned
        missing: Floats = np.eye(span.rank)
        while missing.size:
            wanted = Wanted(self._forms(missing), self._count, self._count)
            arms = arms.join(shortlist(self._blocks, [wanted], lambda: False))
            # In these coordinates, some arm reaches at least 1 in every direction.
            spanning, missing = Vectors(arms.rows, span).spanning(np.arange(len(arms)), 0.01)
        return arms, union(pinned.indices, arms.indices[spanning])

    def _priced(
        self, choice: Choice, pulled: Information | None, is_proven: bool, may_stop: bool
    ) -> tuple[Solve, Choice]:
        """Read the pool once, and renew the shortlist with the arms that would help most.

        Return a solve on the new shortlist, and the same design there with its bound over the whole
        pool. `is_proven` says that an earlier pass has already priced these weights.
        """
        optimum, old = choice.optimum, self._arms
        space, proof, count = optimum.space, optimum.certificate, self._count
        kept = [choice.support, proof.working, old.indices.searchsorted(self._always)]
        wanted, dual, root = [], proof.dual, proof.information.root
        if is_proven:
            kept.append(largest(space.arms.forms(dual), self._needed))
            kept.append(largest(space.arms.forms(root), 1))
        else:
            wanted.append(Wanted(self._forms(dual), count, count, proof.pricing.level))
            if not are_multiples(dual, root):  # as they are for D
                wanted.append(Wanted(self._forms(root), count // 10))
        if pulled is not None:
            wanted.append(Wanted(self._forms(pulled.root), count))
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

    def _are_weights_done(self, choice: Choice, gaps: list[float], tolerance: float) -> bool:
        is_stalled = min(gaps[-_PATIENCE:]) > 0.8 * min(gaps[:-_PATIENCE], default=np.inf)
        is_too_large = len(choice.optimum.certificate.design.arms) > _MOST_CARRIED * self._count
        return gaps[-1] <= tolerance or is_stalled or is_too_large

    def _forms(self, factor: Floats) -> Forms:
        return Forms(self._whole.span, factor, self._whole.count)

    @staticmethod
    def _information_of_pulls(choice: Choice, budget: int | None) -> Information | None:
        """Return the whole pulls' information matrix, in coordinates that all shortlists share."""
        if choice.pulls is None or budget is None:
            return None
        shares = DesignMeasure(choice.support, choice.pulls / budget)
        return choice.optimum.space.information(shares)

    @staticmethod
    def _runs_of(choice: Choice | None) -> list[Ints]:
        """Return the design as the arm of each run, to start a search from, unless it is huge."""
        if choice is None or choice.pulls is None or choice.pulls.sum() > _MOST_RESTARTED:
            return []
        return [np.repeat(choice.support, choice.pulls)]
