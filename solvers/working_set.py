"""The outer loop: solve on a few arms, price the whole pool, bring in the arms that would help."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from solvers.arrays import Floats, Ints, largest
from solvers.certificate import Certificate, certify
from solvers.criteria.base import Criterion
from solvers.engines.base import Effort, Engine, Solution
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
        self._criterion = criterion.equivalent(space)
        self._space, self._engine, self._tolerance = space, engine, tolerance
        self._rounds = 0
        start = find_start(self._criterion, space)
        self._anchor = start.anchor
        information = space.information(start.design)
        self._narrowed = self._criterion.narrowed(information, None)
        working = np.union1d(start.design.arms, start.promising)
        dual = self._criterion.guide().gradient(information.root)
        self._latest = certify(self._criterion, space, start.design, dual, working)
        # The guide's prices point to good arms, but prove nothing about another criterion.
        if self._criterion.guide() is not self._criterion:
            model = self._narrowed.local_model(0.1)
            self._best = certify(
                self._criterion,
                space,
                start.design,
                model.expand(information.root.T, information.root).dual,
                working,
            )
        else:
            self._best = self._latest

    def run(self, should_stop: ShouldStop, on_round: OnRound) -> Optimum:
        working, final = self._next_working_set(), False
        gap = 1 - self._best.efficiency
        while self._rounds < _MOST_ROUNDS:
            on_round(
                self._rounds,
                self._best.efficiency,
                not self._engine.interruptible,
                lambda: self._unfinished("time_limit"),
            )
            if should_stop():
                return self._unfinished("time_limit")
            self._rounds += 1
            # Early rounds only have to find the arms, so they stop well short of the optimum.
            final = final or gap < 0.01 or len(working) == len(self._space.arms)
            if not self._solve_round(working, gap, final, should_stop):
                break
            latest = self._latest
            gap = 1 - latest.efficiency
            if final and gap <= self._tolerance:
                return self._optimum(latest, "optimal")
            if latest.efficiency > self._best.efficiency:
                self._best = latest

            following = self._next_working_set()
            overrated = self._narrowed.score(latest.information) > latest.score * (1 + 1e-9)
            self._narrowed = self._criterion.narrowed(latest.information, self._narrowed)
            wanted = latest.priced[latest.pricing.surplus > 1e-10]
            if not overrated and np.isin(wanted, working).all() and not self._held_any:
                if final:
                    break
                final = True
            working = following
        return self._unfinished("time_limit" if should_stop() else "inaccurate")

    def _solve_round(self, working: Ints, gap: float, final: bool, should_stop: ShouldStop) -> bool:
        latest = self._latest
        weights = latest.design.weights_on(working)
        free = self._free_positions(working, weights)
        self._held_any = len(free) < len(working)
        subproblem, mass = _holding_the_rest(self._space.on(working), weights, free)

        # Next to many existing pulls the budget matters little, but must still be placed well.
        say = max(1 - latest.pricing.fixed / latest.pricing.bound, 1e-4)
        goal = min(self._tolerance, 1e-6)
        exactly = final or self._held_any
        effort = Effort(
            looseness=float(np.clip(gap / say, 0.01, 0.5)),
            gap=max(1e-3 * goal * say, 1e-13) if exactly else 0.01 * gap,
            should_stop=should_stop,
        )
        spanning = subproblem.completed() if self._criterion.allows_singular else subproblem
        start = weights[free] / weights[free].sum()
        solution = self._engine.solve(self._narrowed, spanning, start, effort)
        if solution is None:
            return False
        if exactly and not should_stop():
            solution = tidy(self._narrowed, subproblem, solution, effort, 0.2 * goal)
        elif final:
            return self._accept(working, weights, free, mass, solution) and False
        return self._accept(working, weights, free, mass, solution)

    def _accept(
        self, working: Ints, weights: Floats, free: Ints, mass: float, solution: Solution
    ) -> bool:
        weights[free] = mass * solution.weights
        design = Design(working[weights > 0], weights[weights > 0])
        self._latest = certify(self._criterion, self._space, design, solution.dual, working)
        return True

    def _free_positions(self, working: Ints, weights: Floats) -> Ints:
        """All but the dearest arms at their caps, so that a large subset needs no large matrix."""
        caps = self._space.limits.caps
        everything = np.arange(len(working))
        if caps is None:
            return everything
        full = np.flatnonzero(weights >= caps[working] * (1 - 1e-4))
        if len(full) <= _MOST_AT_CAP:
            return everything
        latest = self._latest
        surplus = latest.pricing.surplus[latest.priced.searchsorted(working[full])]
        return np.setdiff1d(everything, full[largest(surplus, len(full) - _MOST_AT_CAP)])

    def _next_working_set(self) -> Ints:
        latest, space = self._latest, self._space
        if len(space.arms) <= FEW_ARMS:
            return latest.working if self._rounds else self._open_arms()
        priced, surplus = latest.priced, latest.pricing.surplus
        design, gap = latest.design, 1 - latest.efficiency
        inside = priced.searchsorted(latest.working)
        kept = latest.working
        if 0 < self._rounds <= _ROUNDS_THAT_DROP or space.limits.caps is not None:
            heavy = design.arms[design.weights > 0.05 / len(design.arms)]
            kept = np.union1d(heavy, kept[surplus[inside] > -np.clip(gap, 0.02, 0.1)])

        outside = surplus.copy()
        outside[inside] = -np.inf
        count = max(30, 3 * space.rank, min(len(kept) // 3, 1000))
        dearest = largest(outside, count)
        dearest = dearest[outside[dearest] > -np.clip(gap, 0.01, 0.05)]
        # The dearest are often neighbours on a grid, so add others from all over.
        helpful = np.flatnonzero(outside > 0)
        scattered = helpful[:: max(1, 3 * len(helpful) // count)]
        return np.unique(np.concatenate([kept, self._anchor, priced[dearest], priced[scattered]]))

    def _open_arms(self) -> Ints:
        caps = self._space.limits.caps
        return np.arange(len(self._space.arms)) if caps is None else np.flatnonzero(caps)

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
            self._criterion, self._space, certificate, self._anchor, self._rounds, status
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
