"""Optimal weights by column generation: solve on a few arms, and bring in those that would help."""

from dataclasses import replace

import numpy as np

from solvers.criteria.base import Criterion
from solvers.design.weights.certificate import Certificate, certify
from solvers.design.weights.engines.base import Effort, Engine
from solvers.design.weights.optimum import OnRound, Optimum
from solvers.design.weights.start import FEW_ARMS, Start, find_start
from solvers.design.weights.support import (
    COSTLY_TO_POLISH,
    reduce_support,
    sparsified,
    support_bound,
)
from solvers.numerics.arrays import Floats, Ints, assorted, largest, union
from solvers.numerics.design_space import DesignMeasure, DesignSpace, Subproblem
from solvers.numerics.linalg import qr_triangle
from solvers.stopping import ShouldStop, Status

_MOST_ROUNDS = 300
_ROUNDS_THAT_DROP = 8  # after these the working set only grows, which rules out cycles
_MOST_FREE = 4000  # arms whose weights may change in a round; the engine's matrix is their square


class WorkingSetSearch:
    """Finds optimal weights by column generation.

    Each round optimises on a small working set of arms, and then evaluates the criterion's
    derivative for the whole pool. That proves a bound on the efficiency, and shows which arms to
    add next.
    """

    def __init__(
        self,
        criterion: Criterion,
        space: DesignSpace,
        engine: Engine,
        tolerance: float,
        should_stop: ShouldStop,
        start: Start | None = None,
    ) -> None:
        self._criterion = criterion = criterion.equivalent(space)
        self._space, self._engine, self._tolerance = space, engine, tolerance
        self._should_stop, self._rounds = should_stop, 0
        self._movable = 200  # of the arms at their caps; any more are held there for a round
        self._start = start = start or find_start(criterion, space, should_stop)
        information = space.information(start.design)
        self._narrowed = criterion.narrowed(information, None)
        dual = self._narrowed.rough_dual(information.root) if start.dual is None else start.dual
        self._best = certify(criterion, space, start.design, dual, start.working)

    def run(self, on_round: OnRound) -> Optimum:
        """Optimise the weights until the tolerance is met or time is up, reporting each round."""
        latest, should_stop = self._best, self._should_stop
        is_trial = self._start.is_trial
        working = latest.working if is_trial else self._next_working_set(latest, drop=False)
        thorough = is_trial or self._start.dual is not None
        while self._rounds < _MOST_ROUNDS:
            blocking = not self._engine.interruptible
            on_round(self._rounds, self._best.efficiency, blocking, self._cut_short)
            if should_stop():
                break
            self._rounds += 1
            free = self._free_positions(working, latest)
            holding = len(free) < len(working)
            # Early rounds only have to find the arms, so they stop well short of the optimum.
            thorough |= holding or latest.efficiency > 0.97 or len(working) == len(self._space.arms)
            solved = self._solve_round(latest, working, free, thorough)
            if solved is None:
                break
            if thorough and 1 - solved.efficiency <= self._tolerance and not should_stop():
                return self._optimum(solved, "optimal")
            if solved.efficiency > self._best.efficiency:
                self._best = solved

            overrated = self._narrowed.score(solved.information) > solved.score * (1 + 1e-9)
            self._narrowed = self._criterion.narrowed(solved.information, self._narrowed)
            wanted = solved.priced[solved.pricing.surplus > 1e-10]
            if not overrated and not holding and np.isin(wanted, working).all():
                if thorough:
                    break
                thorough = True
            if holding and 1 - solved.efficiency > (1 - latest.efficiency) / 3:
                self._movable = min(self._movable * 3 // 2, _MOST_FREE // 3)
            # Without a gain, the idle arms may be what pins the dual down.
            gained = solved.score > latest.score * (1 + (1e-9 if thorough else 1e-3))
            drop = gained and (holding or self._rounds <= _ROUNDS_THAT_DROP)
            latest, working = solved, self._next_working_set(solved, drop)
        if should_stop():
            return self._cut_short()
        # An early round may have proven what a later, more thorough one could not.
        found = self._unfinished("inaccurate")
        is_proven = 1 - found.certificate.efficiency <= self._tolerance
        return replace(found, status="optimal") if is_proven else found

    def _solve_round(
        self, latest: Certificate, working: Ints, free: Ints, thorough: bool
    ) -> Certificate | None:
        weights = latest.design.weights_on(working)
        subproblem, mass = _with_others_fixed(self._space.on(working), weights, free)
        # Next to many existing pulls the budget matters little, but must still be placed well.
        budget_share = max(1 - latest.pricing.fixed / latest.pricing.bound, 1e-4)
        gap, goal = 1 - latest.efficiency, min(self._tolerance, 1e-6)
        # Weights at their caps sit in a corner, which an interior-point method leaves slowly.
        least_looseness = 0.01 if subproblem.limits.caps is None else 0.5
        # The last digits make a small design's weights tidy; a large one's take too long.
        margin, tidy_share = (1e-4, 0.2) if len(free) <= COSTLY_TO_POLISH else (5e-3, 0.9)
        effort = Effort(
            looseness=min(max(gap / budget_share, least_looseness), 0.5),
            gap=max(margin * goal * budget_share, 1e-13) if thorough else 0.05 * gap,
            should_stop=self._should_stop,
        )
        spanning = subproblem.completed() if self._criterion.allows_singular else subproblem
        start = weights[free] / weights[free].sum()
        solution = self._engine.solve(self._narrowed, spanning, start, effort)
        if solution is None:
            return None
        if thorough and not self._should_stop():
            solution = sparsified(self._narrowed, subproblem, solution, effort, tidy_share * goal)
        weights[free] = mass * solution.weights
        design = DesignMeasure(working[weights > 0], weights[weights > 0])
        return certify(self._criterion, self._space, design, solution.dual, working)

    def _free_positions(self, working: Ints, latest: Certificate) -> Ints:
        """Return the positions in `working` of the arms whose weights this round may change.

        That is all of them, unless there are too many. Then those furthest from optimal are chosen.
        """
        caps, free = self._space.limits.caps, np.arange(len(working))
        weights = latest.design.weights_on(working)
        if len(working) <= self._movable:
            return free
        surplus = latest.pricing.surplus[latest.priced.searchsorted(working)]
        full = free[:0] if caps is None else np.flatnonzero(weights >= caps[working] * (1 - 1e-4))
        if len(full) > self._movable:
            idle = np.flatnonzero(weights == 0)
            free = union(
                np.delete(free, union(full, idle)),
                full[assorted(-surplus[full], self._movable, floor=-np.inf)],
                idle[assorted(surplus[idle], self._movable, floor=-np.inf)],
            )
        # A start with its own dual is all but optimal, and is worth one larger solve.
        if len(free) > _MOST_FREE * (1 if self._start.dual is None else 1.5):
            # Those furthest from the price that the optimum gives every arm that has weight.
            excess = surplus[free] - np.average(surplus[free], weights=weights[free])
            misplaced = np.where(weights[free] > 0, np.abs(excess), excess)
            # Some must have weight, or there would be none to share out.
            givers = largest(np.where(weights[free] > 0, misplaced, -np.inf), _MOST_FREE // 3)
            misplaced[givers] = np.inf
            free = np.sort(free[largest(misplaced, _MOST_FREE)])
        return free

    def _next_working_set(self, latest: Certificate, drop: bool) -> Ints:
        """Return the next round's arms: the current ones, plus those that would help most.

        With `drop`, current arms that have little weight and little promise are left out.
        """
        if len(self._space.arms) <= FEW_ARMS:
            return self._space.limits.open_arms if self._start.is_trial else latest.working
        priced, surplus = latest.priced, latest.pricing.surplus
        design, gap = latest.design, 1 - latest.efficiency
        inside = priced.searchsorted(latest.working)
        kept = latest.working
        if drop:
            heavy = design.arms[design.weights > 0.05 / len(design.arms)]
            kept = union(heavy, kept[surplus[inside] > -min(max(gap, 0.02), 0.1)])

        outside = surplus.copy()
        outside[inside] = -np.inf
        count = max(30, 4 * self._space.rank, min(len(kept) // 2, 600))
        entering = assorted(outside, count, floor=0)
        entering = entering[outside[entering] > -min(max(gap, 0.01), 0.05)]
        return union(kept, self._start.anchor, priced[entering])

    def _cut_short(self) -> Optimum:
        return self._unfinished("time_limit")

    def _unfinished(self, status: Status) -> Optimum:
        best = self._optimum(self._best, status)
        design = self._best.design
        if len(design.arms) <= support_bound(self._space.rank):
            return best
        weights = reduce_support(self._space.on(design.arms), design.weights)
        reduced = DesignMeasure(design.arms[weights > 0], weights[weights > 0])
        return replace(best, certificate=best.certify(reduced))

    def _optimum(self, certificate: Certificate, status: Status) -> Optimum:
        return Optimum(
            self._criterion,
            self._space,
            certificate,
            self._start.anchor,
            self._rounds,
            status,
            self._engine.name,
        )


def _with_others_fixed(whole: Subproblem, weights: Floats, free: Ints) -> tuple[Subproblem, float]:
    """Return the subproblem in which only the `free` arms' weights vary, and their total weight."""
    if len(free) == len(weights):
        return whole, 1.0
    held = weights.copy()
    held[free] = 0
    mass = float(weights[free].sum())
    part = whole.on(free)
    limits = part.limits
    limits = replace(
        limits,
        bounds=(limits.bounds - whole.limits.matrix @ held) / mass,
        caps=None if limits.caps is None else limits.caps / mass,
    )
    base = qr_triangle(whole.weighted_rows(held))
    return replace(part, rows=part.rows * np.sqrt(mass), base=base, limits=limits), mass
