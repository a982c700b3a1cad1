"""Designs on a pool that is too large to hold: solve on a shortlist, price the pool, and repeat.

An answer uses the pool only through the highest values of three quadratic forms: the dual's prices,
and the variances under the weights and under the pulls. One pass finds those arms. With them on the
shortlist, every bound that is worked out there is the whole pool's.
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

_ARMS_IN_A_PASS = 5000  # of highest price, and as many again are drawn
_NUMBERS_IN_A_PASS = 5_000_000  # so a wide pool gives fewer
_MOST_CARRIED = 3  # a support that is so many times as large cannot be held, so the weights stop
_PATIENCE = 3  # passes that do not cut the gap by a fifth
_WIDE_RANK = 100  # from here, the last digits on a shortlist take longer than a pass
_WORTH_A_PASS = 1e-4  # of an exact design's efficiency
_MOST_RESTARTED = 100_000  # runs; more are as good as the weights


@dataclass(frozen=True)
class Round:
    """A design that is proven over the whole pool. Its arms are positions in `shortlist`."""

    shortlist: Block
    result: DesignResult


class SolveInPasses:
    def __init__(
        self,
        blocks: Blocks,
        problem_on: Callable[[Block], DesignProblem],
        pinned: Block,
        distinct: int,
        should_stop: ShouldStop,
    ) -> None:
        """`problem_on` states the problem on a shortlist, which always has the `pinned` arms.

        `distinct` is how many different arms the budget needs at least.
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
        """Yield the design after each pass. All but the last have the status `time_limit`.

        The first comes even if it is time to stop.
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
        """Return the arms of highest leverage and a sample, and those that every list must have.

        Each direction has the same total leverage, so a sample by it seldom misses one.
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
        """Make a pass, and return the same choice on the new shortlist, with its true bound.

        `is_proven` says that an earlier pass has priced these weights.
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
        found = shortlist(self._blocks, wanted, self._should_stop if may_stop else lambda: False)
        self._arms = old.take(union(*kept)).join(found)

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
        """Return it in the pool's coordinates, which every shortlist shares."""
        if choice.pulls is None or budget is None:
            return None
        shares = DesignMeasure(choice.support, choice.pulls / budget)
        return choice.optimum.space.information(shares)

    @staticmethod
    def _runs_of(choice: Choice | None) -> list[Ints]:
        if choice is None or choice.pulls is None or choice.pulls.sum() > _MOST_RESTARTED:
            return []
        return [np.repeat(choice.support, choice.pulls)]
