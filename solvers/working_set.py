"""The outer loop: solve on a few arms, price the whole pool, bring in the arms that would help."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from solvers.arrays import Floats, Ints, largest
from solvers.certificate import Certificate, certify
from solvers.criteria.base import Criterion
from solvers.engines.base import Effort, Engine
from solvers.result import ShouldStop, Status
from solvers.space import Design, DesignSpace, Subproblem
from solvers.start import FEW_ARMS, find_start
from solvers.support import reduce_support, tidy

_MOST_ROUNDS = 300
_ROUNDS_THAT_DROP = 8  # after these the working set only grows, which rules out cycles
_MOST_AT_CAP = 200  # more arms at their caps than this are held there for a round


@dataclass(frozen=True)
class Optimum:
    """The best design found. Its certificate is in terms of `criterion`."""

    criterion: Criterion
    space: DesignSpace
    certificate: Certificate
    anchor: Ints
    rounds: int
    status: Status

    def certify(self, design: Design) -> Certificate:
        """Certify another design on the same arms, the way that this one was."""
        own = self.certificate
        implied = self.criterion.dual(own.information)
        dual = own.dual
        if implied is not None and np.allclose(implied, dual, rtol=1e-6, atol=0):
            implied = self.criterion.dual(self.space.information(design))
            dual = dual if implied is None else implied
        return certify(self.criterion, self.space, design, dual, own.working)


# Given the round, the efficiency, whether the next step blocks, and a way to the best so far.
OnRound = Callable[[int, float, bool, Callable[[], Optimum]], None]


class WorkingSetSearch:
    def __init__(
        self, criterion: Criterion, space: DesignSpace, engine: Engine, tolerance: float
    ) -> None:
        self._criterion = criterion = criterion.equivalent(space)
        self._space, self._engine, self._tolerance = space, engine, tolerance
        self._rounds = 0
        self._start = start = find_start(criterion, space)
        information = space.information(start.design)
        self._narrowed = criterion.narrowed(information, None)
        dual = self._narrowed.rough_dual(information.root)
        self._best = certify(criterion, space, start.design, dual, start.working)

    def run(self, should_stop: ShouldStop, on_round: OnRound) -> Optimum:
        latest = self._best
        working, thorough = self._next_working_set(latest, drop=False), False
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
            solved = self._solve_round(latest, working, free, thorough, should_stop)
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
            # Without a gain, the idle arms may be what pins the dual down.
            gained = solved.score > latest.score * (1 + (1e-9 if thorough else 1e-3))
            drop = gained and (holding or self._rounds <= _ROUNDS_THAT_DROP)
            latest, working = solved, self._next_working_set(solved, drop)
        return self._cut_short() if should_stop() else self._unfinished("inaccurate")

    def _solve_round(
        self,
        latest: Certificate,
        working: Ints,
        free: Ints,
        thorough: bool,
        should_stop: ShouldStop,
    ) -> Certificate | None:
        weights = latest.design.weights_on(working)
        subproblem, mass = _holding_the_rest(self._space.on(working), weights, free)
        # Next to many existing pulls the budget matters little, but must still be placed well.
        say = max(1 - latest.pricing.fixed / latest.pricing.bound, 1e-4)
        gap, goal = 1 - latest.efficiency, min(self._tolerance, 1e-6)
        effort = Effort(
            looseness=min(max(gap / say, 0.01), 0.5),
            gap=max(1e-3 * goal * say, 1e-13) if thorough else 0.02 * gap,
            should_stop=should_stop,
        )
        spanning = subproblem.completed() if self._criterion.allows_singular else subproblem
        start = weights[free] / weights[free].sum()
        solution = self._engine.solve(self._narrowed, spanning, start, effort)
        if solution is None:
            return None
        if thorough and not should_stop():
            solution = tidy(self._narrowed, subproblem, solution, effort, 0.2 * goal)
        weights[free] = mass * solution.weights
        design = Design(working[weights > 0], weights[weights > 0])
        return certify(self._criterion, self._space, design, solution.dual, working)

    def _free_positions(self, working: Ints, latest: Certificate) -> Ints:
        """All but the dearest arms at their caps, so that a large subset needs no large matrix."""
        caps = self._space.limits.caps
        everything = np.arange(len(working))
        if caps is None:
            return everything
        full = np.flatnonzero(latest.design.weights_on(working) >= caps[working] * (1 - 1e-4))
        if len(full) <= _MOST_AT_CAP:
            return everything
        surplus = latest.pricing.surplus[latest.priced.searchsorted(working[full])]
        return np.setdiff1d(everything, full[largest(surplus, len(full) - _MOST_AT_CAP)])

    def _next_working_set(self, latest: Certificate, drop: bool) -> Ints:
        if len(self._space.arms) <= FEW_ARMS:
            return latest.working
        priced, surplus = latest.priced, latest.pricing.surplus
        design, gap = latest.design, 1 - latest.efficiency
        inside = priced.searchsorted(latest.working)
        kept = latest.working
        if drop:
            heavy = design.arms[design.weights > 0.05 / len(design.arms)]
            kept = np.union1d(heavy, kept[surplus[inside] > -min(max(gap, 0.02), 0.1)])

        outside = surplus.copy()
        outside[inside] = -np.inf
        count = max(30, 3 * self._space.rank, min(len(kept) // 3, 600))
        dearest = largest(outside, count)
        dearest = dearest[outside[dearest] > -min(max(gap, 0.01), 0.05)]
        # The dearest are often neighbours on a grid, so add others from all over.
        helpful = np.flatnonzero(outside > 0)
        scattered = helpful[:: max(1, 3 * len(helpful) // count)]
        added = [self._start.anchor, priced[dearest], priced[scattered]]
        return np.unique(np.concatenate([kept, *added]))

    def _cut_short(self) -> Optimum:
        return self._unfinished("time_limit")

    def _unfinished(self, status: Status) -> Optimum:
        best = self._optimum(self._best, status)
        design = self._best.design
        weights = reduce_support(self._space.on(design.arms), design.weights)
        if weights.all():
            return best
        reduced = Design(design.arms[weights > 0], weights[weights > 0])
        return replace(best, certificate=best.certify(reduced))

    def _optimum(self, certificate: Certificate, status: Status) -> Optimum:
        return Optimum(
            self._criterion, self._space, certificate, self._start.anchor, self._rounds, status
        )


def _holding_the_rest(whole: Subproblem, weights: Floats, free: Ints) -> tuple[Subproblem, float]:
    """The subproblem of sharing out among the free arms the weight that the others leave."""
    if len(free) == len(weights):
        return whole, 1.0
    held = weights.copy()
    held[free] = 0
    mass = 1 - float(held.sum())
    limits = whole.limits.on(free)
    limits = replace(
        limits,
        bounds=(limits.bounds - whole.limits.matrix @ held) / mass,
        caps=None if limits.caps is None else limits.caps / mass,
    )
    base = np.linalg.qr(whole.weighted_rows(held), mode="r")
    return Subproblem(whole.rows[free] * np.sqrt(mass), base, limits), mass
