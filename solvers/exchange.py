"""Exact designs: exactly S pulls, by many runs of tabu search from different starts."""

from itertools import count

import numpy as np

from solvers.arrays import Floats, Ints, largest
from solvers.criteria.base import Criterion
from solvers.errors import InvalidProblem
from solvers.information import Information
from solvers.limits import Limits
from solvers.linalg import spanning_rows
from solvers.result import ShouldStop
from solvers.rounding import apportion
from solvers.space import Design
from solvers.tabu import Allowance, TabuSearch
from solvers.working_set import Optimum

_WORK = 1e6  # about a second
_ENOUGH_REPEATS = 20  # runs that end at the same best design, after which no better is expected


class NoExactDesign(InvalidProblem):
    """No design of this many pulls was found, though another budget may have one."""


def exact_design(
    criterion: Criterion, optimum: Optimum, budget: int, should_stop: ShouldStop
) -> tuple[Ints, Ints]:
    """The arms of the best design found, ascending, and their pulls."""
    search = _Exchange(criterion, optimum, budget)
    search.explore(should_stop)
    if search.best is None:
        search.repair()
        search.explore(should_stop)
    if search.best is None:
        wanted = "the targets" if criterion.allows_singular else "every coefficient"
        obeying = " and obeys the constraints" if optimum.space.limits.has_rows else ""
        enough = len(optimum.certificate.design.arms)
        advice = "try a larger one" if obeying or enough <= budget else f"{enough} are enough"
        raise NoExactDesign(
            f"budget is too small: no design of {budget} runs was found that estimates "
            f"{wanted}{obeying}; {advice}."
        )
    pulled = np.flatnonzero(search.best)
    return search.arms[pulled], search.best[pulled]


class _Exchange:
    def __init__(self, criterion: Criterion, optimum: Optimum, budget: int) -> None:
        self._criterion, self._optimum, self._budget = criterion, optimum, budget
        self._random = np.random.default_rng(0)
        certificate = optimum.certificate
        self._ceiling = criterion.score(certificate.information) / max(certificate.efficiency, 1e-9)
        self._narrowed = criterion.narrowed(certificate.information, None)
        self.best: Ints | None = None
        self._best_score, self._repeats = 0.0, 0
        self._use(_candidates(optimum, budget))

    def _use(self, arms: Ints) -> None:
        self.arms = arms
        self._candidates = self._optimum.space.on(arms)
        self._weights = self._optimum.certificate.design.weights_on(arms)
        self._most = _most_pulls(self._candidates.limits, self._budget)
        self._tabu = TabuSearch(
            self._candidates, self._budget, self._most, self._criterion.allows_singular
        )
        base = self._candidates.base
        unseen = Information.of(base).null_space if len(base) else np.eye(base.shape[1])
        self._novelty = self._candidates.rows @ unseen  # what the existing pulls do not span

    def explore(self, should_stop: ShouldStop) -> None:
        allowance = Allowance(_WORK, should_stop)
        guide = self._criterion.guide()
        for run in count():
            pulls = self._start(run)
            self._consider(pulls)
            if run % 2 and guide is not self._criterion:
                # A worst case is flat in most directions; a smooth criterion finds the region.
                guided = self._tabu.run(guide, pulls, self._random, allowance)
                pulls = pulls if guided is None else guided
            self._consider(self._tabu.run(self._narrowed, pulls, self._random, allowance))
            allowance.work -= 300 + 2e-4 * self._novelty.size * self._novelty.shape[1]
            proven = self._best_score >= self._ceiling * (1 - 1e-7)
            hopeless = self.best is None and run >= 10
            if proven or hopeless or self._repeats >= _ENOUGH_REPEATS or allowance.is_spent():
                return

    def repair(self) -> None:
        """Find any design that obeys the constraints, by integer programming."""
        space = self._optimum.space
        if not space.limits.has_rows:
            return
        for least in (self._spanning(self._weights + 1e-9), np.zeros_like(self._most)):
            pulls = _whole_solution(self._candidates.limits, self._budget, least)
            if pulls is not None:
                break
        else:
            everywhere = _whole_solution(space.limits, self._budget, np.zeros(len(space.arms), int))
            if everywhere is None:
                raise NoExactDesign(
                    f"constraints can be met by weights, but no design of exactly {self._budget} "
                    "runs was found that meets them: change the budget or loosen them."
                )
            self._use(np.union1d(self.arms, np.flatnonzero(everywhere)))
            pulls = everywhere[self.arms]
        self._consider(pulls)
        allowance = Allowance(_WORK / 10, lambda: False)
        self._consider(self._tabu.run(self._narrowed, pulls, self._random, allowance))

    def _start(self, run: int) -> Ints:
        """Efficient rounding; then, in turn, random designs and the best one shaken up."""
        weights, random = self._weights, self._random
        if run == 0:
            return apportion(weights, self._budget, self._spanning(weights + 1e-12), self._most)
        # Half of the draws follow the optimal weights, and the rest explore.
        odds = weights + (1 if run % 4 < 2 else 0.1) / len(weights)
        if self.best is not None and (run % 3 or self._budget > 5 * np.count_nonzero(weights)):
            kept = self.best.copy()
            shaken = min(self._budget, int(random.integers(2, 4 + min(self._budget // 3, 12))))
            np.subtract.at(kept, random.choice(np.flatnonzero(kept), shaken), 1)
            kept = np.maximum(kept, 0)
        else:
            kept = np.floor(weights * max(self._budget - len(weights), 0)).astype(np.int64)
        order = random.exponential(size=len(odds)) / odds
        least = self._spanning(np.where(kept > 0, 1.0, 1e-4 * order.min() / order))
        pulls = np.maximum(kept, least)
        if pulls.sum() >= self._budget:
            return apportion(pulls / pulls.sum(), self._budget, least, self._most)
        while (missing := self._budget - int(pulls.sum())) > 0:
            chances = odds * (pulls < self._most)
            pulls = np.minimum(
                pulls + random.multinomial(missing, chances / chances.sum()), self._most
            )
        return pulls

    def _spanning(self, priorities: Floats) -> Ints:
        """One pull each for arms that span as much as the budget can, preferring high priorities."""
        least = np.zeros(len(self.arms), dtype=np.int64)
        if self._criterion.allows_singular:
            priorities = np.where(self._weights > 0, priorities, 0)
        rows = self._novelty * np.sqrt(np.maximum(priorities / priorities.max(), 0))[:, None]
        if rows.size:
            least[spanning_rows(rows, 1e-13)[0][: self._budget]] = 1
        return least

    def _consider(self, pulls: Ints | None) -> None:
        """Keep a design if it is the best so far, judged without the search's shortcuts."""
        if pulls is None or not self._candidates.limits.allow(pulls / self._budget):
            return
        pulled = np.flatnonzero(pulls)
        design = Design(self.arms[pulled], pulls[pulled] / self._budget)
        information = self._optimum.space.information(design)
        if self._narrowed.score(information) <= self._best_score * (1 - 1e-9):
            return
        score = self._criterion.score(information)
        if score < self._narrowed.score(information) * (1 - 1e-9) and score > 0:
            self._narrowed = self._criterion.narrowed(information, self._narrowed)
        if score > self._best_score * (1 + 1e-9):
            self.best, self._best_score, self._repeats = pulls, score, 0
        elif score >= self._best_score * (1 - 1e-9) and score > 0:
            self._repeats += 1


def _candidates(optimum: Optimum, budget: int) -> Ints:
    """The arms that the optimal weights' prices leave in the running."""
    space, certificate = optimum.space, optimum.certificate
    net = space.prices(certificate.dual) - certificate.pricing.multipliers @ space.limits.matrix
    if space.limits.caps is not None:
        net[space.limits.caps == 0] = -np.inf
    support = certificate.design.arms
    net[support] = -np.inf
    others = largest(net, int(np.clip(30_000 / min(budget, len(support)), 300, 2500)))
    return np.unique(np.concatenate([support, optimum.anchor, others[np.isfinite(net[others])]]))


def _most_pulls(limits: Limits, budget: int) -> Ints:
    caps = np.ones(limits.matrix.shape[1]) if limits.caps is None else np.minimum(limits.caps, 1)
    return np.round(caps * budget).astype(np.int64)


def _whole_solution(limits: Limits, budget: int, least: Ints) -> Ints | None:
    from scipy.optimize import Bounds, LinearConstraint, milp  # slow to load, and rarely needed

    upper = np.append(limits.bounds, 1.0) * budget
    lower = np.where(np.append(limits.is_equality, True), upper, -np.inf)
    answer = milp(
        np.zeros(len(least)),
        integrality=np.ones(len(least), dtype=np.int64),
        bounds=Bounds(least, _most_pulls(limits, budget)),
        constraints=LinearConstraint(np.vstack([limits.matrix, np.ones(len(least))]), lower, upper),
        options={"node_limit": 2000},
    )
    return None if answer.x is None else np.round(answer.x).astype(np.int64)
