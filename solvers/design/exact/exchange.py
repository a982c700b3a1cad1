"""Exact designs on a pool of arms, by tabu search over exchanges from many different starts."""

from abc import ABC, abstractmethod
from dataclasses import replace
from itertools import count
from typing import TYPE_CHECKING, Protocol

import numpy as np

from solvers.criteria.base import Criterion
from solvers.design.exact.guidance import Guidance
from solvers.design.exact.pool_search import FEW_RUNS, PoolSearch
from solvers.design.exact.rounding import apportion, most_pulls
from solvers.design.exact.tabu import Allowance, shakes_at
from solvers.design.exact.wide import wide_design
from solvers.errors import TooFewRuns
from solvers.numerics.arrays import Floats, Ints, union
from solvers.numerics.design_space import DesignMeasure
from solvers.numerics.information import Information
from solvers.numerics.linalg import spanning_rows
from solvers.stopping import ShouldStop, seconds_for_a_last_try

if TYPE_CHECKING:
    from scipy.optimize import LinearConstraint

_WORK = 2e5  # about so many microseconds
_ENOUGH_REPEATS = 4  # fresh starts that end at the best design, after which no better is expected
_TABLE = 30_000  # swaps scored at each step
_MOST_KINDS = 500  # arms with distinct constraint coefficients, added to find a feasible design
_WIDE_RANK = 48  # from this rank, simulated annealing goes first
_TOO_WIDE_FOR_TABU = 100  # and from this one, no tabu search follows it
_MOST_LISTED = 100_000  # runs, for the annealed design to be a start of the tabu search


class NoExactDesign(TooFewRuns):
    """Raised when no exact design was found for the budget, though another budget may have one."""


def exact_design(
    criterion: Criterion, guidance: Guidance, budget: int, should_stop: ShouldStop
) -> tuple[Ints, Ints]:
    """Search for the best design of exactly `budget` pulls. Return its sorted arms and pulls."""
    space = guidance.space
    if space.rank >= _WIDE_RANK and not (space.limits.has_rows or criterion.allows_singular):
        if (found := wide_design(criterion, guidance, budget, should_stop)) is None:
            raise _too_small(criterion, guidance, budget)
        if space.rank >= _TOO_WIDE_FOR_TABU or len(guidance.design.arms) > 2000 or should_stop():
            return found.arms, found.weights.astype(np.int64)
        if budget <= _MOST_LISTED:
            guidance = replace(guidance, starts=[np.repeat(found.arms, found.weights.astype(int))])
    return PlainExchange(criterion, guidance, budget).best_design(should_stop)


def _too_small(criterion: Criterion, guidance: Guidance, budget: float) -> NoExactDesign:
    obeying = " and obeys the constraints" if guidance.space.limits.has_rows else ""
    aim = f"was found that estimates {criterion.estimand}{obeying}"
    if guidance.space.costs is not None:
        return NoExactDesign(f"spend is too small: no design within {budget:g} {aim}; raise it.")
    if guidance.space.limits.choices is not None:
        return NoExactDesign(f"subjects are too few: no assignment of the {budget} {aim}.")
    enough = len(guidance.design.arms)
    advice = "try a larger one" if obeying or enough <= budget else f"{enough} are enough"
    return NoExactDesign(f"budget is too small: no design of {budget} runs {aim}; {advice}.")


class LocalSearch(Protocol):
    """A local search that improves an exact design, given as a count of pulls for each arm."""

    def run(
        self,
        criterion: Criterion,
        pulls: Ints,
        random: np.random.Generator,
        allowance: Allowance,
        shakes: int,
    ) -> Ints:
        """Improve the design `pulls` by local search, and return the best design found.

        `shakes` sets the effort: about how many fruitless random restarts to allow.
        """


class Exchange(ABC):
    """A multi-start exchange algorithm, which keeps the best exact design of many local searches.

    A subclass supplies the local search and its starting designs.
    """

    _work = _WORK
    _search: LocalSearch
    _most: Ints  # pulls of each candidate
    _start_work: float

    def __init__(self, criterion: Criterion, guidance: Guidance, budget: float) -> None:
        """Set up the search. `budget` is a number of pulls or, with costs, the amount to spend."""
        self._criterion, self._guidance, self._budget = criterion, guidance, budget
        self._random = np.random.default_rng(0)
        self._narrowed = criterion.narrowed(guidance.information, None)
        self.best: Ints | None = None
        self._best_score, self._repeats = 0.0, 0
        self._use(self._shortlist(_TABLE))

    def best_design(self, should_stop: ShouldStop) -> tuple[Ints, Ints]:
        """Run the whole search, and return the best design's arms, in order, and their pulls."""
        self.explore(should_stop)
        if self.best is None and self._guidance.space.limits.has_rows:
            self.repair(should_stop)
            self.explore(should_stop)
        if self.best is None:
            raise _too_small(self._criterion, self._guidance, self._budget)
        self.widen(should_stop)
        pulled = np.flatnonzero(self.best)
        return self.arms[pulled], self.best[pulled]

    def _shortlist(self, swaps: int) -> Ints:
        return self._guidance.candidates(int(self._budget), swaps)

    def _use(self, arms: Ints) -> None:
        self.arms = arms
        self._candidates = self._guidance.space.on(arms)
        self._weights = self._guidance.design.weights_on(arms)
        self._costs = self._guidance.space.spending(arms, np.ones(len(arms)))

    @abstractmethod
    def _rounded(self) -> Ints:
        """Return whole pulls near the optimal weights."""

    @abstractmethod
    def _random_start(self, afresh: bool, daring: bool) -> Ints:
        """Return a random starting design for a local search, as a count of pulls for each arm.

        With `afresh` it is drawn using the optimal weights, and otherwise it is a perturbed copy of
        the best design so far. With `daring`, arms of zero optimal weight are likelier to be drawn.
        """

    @abstractmethod
    def _spanning(self, priorities: Floats) -> Ints:
        """Return one pull for each of a linearly independent set of arms, and 0 for the others.

        A design includes these pulls to avoid being singular. `priorities` may guide the choice of
        arms.
        """

    def _totals(self) -> "LinearConstraint":
        """Return the integer program's constraint that the pulls add up to the budget."""
        from scipy.optimize import LinearConstraint

        return LinearConstraint(self._costs, self._budget, self._budget)

    def explore(self, should_stop: ShouldStop) -> None:
        """Run local searches from many starts, and keep the best design in `best`.

        The loop ends when that design is proven optimal, when several starts have led to its score,
        or when the limit on work or time is reached.
        """
        allowance = Allowance(self._work, should_stop)
        guide, starts = self._criterion.guide(), self._guidance.starts
        is_smooth = guide is self._criterion
        enough_repeats = _ENOUGH_REPEATS if is_smooth else 6 * _ENOUGH_REPEATS
        given = [
            np.bincount(self.arms.searchsorted(runs), minlength=len(self.arms)) for runs in starts
        ]
        for pulls in given:
            self._consider(pulls)
        if self.best is not None and not self._is_proven():
            self._improve(self.best, allowance)
        if self._is_proven():
            return
        for run in count():
            # Where the search cannot shake every run itself, every other start is the best, shaken.
            afresh = self.best is None or run % 2 == 0 or (is_smooth and self._budget <= FEW_RUNS)
            pulls = self._rounded() if run == 0 else self._random_start(afresh, run % 8 < 4)
            self._consider(pulls)
            if run % 3 == 1 and not is_smooth:
                # A worst case is flat in most directions; a smooth criterion finds the region.
                pulls = self._search.run(guide, pulls, self._random, allowance, 1)
            if self._improve(pulls, allowance, shakes_at(run)):
                self._repeats += afresh
            allowance.work -= self._start_work
            hopeless = self.best is None and run >= 10
            settled = self._is_proven() or self._repeats >= enough_repeats
            if settled or hopeless or allowance.is_spent():
                return

    def widen(self, should_stop: ShouldStop) -> None:
        """Search once more from the best design, among many more of the pool's arms than before."""
        if self.best is None or self._is_proven() or should_stop():
            return
        arms, best = self.arms, self.best
        wider = union(arms, self._shortlist(10 * _TABLE))
        if len(wider) > len(arms):
            self._use(wider)
            self.best = np.zeros(len(wider), dtype=np.int64)
            self.best[wider.searchsorted(arms)] = best
            allowance = Allowance(self._work / 3, should_stop)
            self._improve(self.best, allowance)

    def _improve(self, pulls: Ints, allowance: Allowance, shakes: int = 3) -> bool:
        """Run a local search from `pulls`. Return whether it ties or beats the best design."""
        found = self._search.run(self._narrowed, pulls, self._random, allowance, shakes)
        return self._consider(found)

    def _is_proven(self) -> bool:
        return self._best_score >= self._guidance.ceiling * (1 - 1e-7)

    def repair(self, should_stop: ShouldStop) -> None:
        """Find any design that obeys the constraints, by integer programming."""
        limits = self._guidance.space.limits
        # Whole numbers may need arms that no weights would: add some of every kind.
        open_arms = limits.open_arms
        blend = limits.charges(self._random.random(len(limits.rows)))[open_arms]
        kinds = open_arms[np.unique(blend, return_index=True)[1]]
        self._use(union(self.arms, kinds[:: 1 + len(kinds) // _MOST_KINDS]))
        for least in (self._spanning(self._weights + 1e-9), np.zeros_like(self._most)):
            pulls = self._integer_solution(least, seconds_for_a_last_try(should_stop))
            if pulls is not None:
                self._consider(pulls)
                allowance = Allowance(self._work / 10, lambda: False)
                self._improve(pulls, allowance)
                return
        field, size = "spend", "of whole runs"
        if self._guidance.space.costs is None:
            field, size = "budget", f"of exactly {self._budget} runs"
        raise NoExactDesign(
            f"constraints can be met by weights, but no design {size} was found that meets them: "
            f"change the {field} or loosen them"
            + (", or raise time_limit." if should_stop() else ".")
        )

    def _consider(self, pulls: Ints) -> bool:
        """Keep a design if it is the best so far, and return whether it is as good as the best.

        The design is scored by the full criterion, not the cheaper relaxation that the search uses.
        """
        weights, pulled = pulls * self._costs / self._budget, np.flatnonzero(pulls)
        if not (len(pulled) and self._candidates.limits.allow(weights, leeway=0)):
            return False
        design = DesignMeasure(self.arms[pulled], weights[pulled])
        information = self._guidance.space.information(design)
        upper_bound = self._narrowed.score(information)
        if upper_bound <= self._best_score * (1 - 1e-9):
            return False
        score = self._criterion.score(information)
        if 0 < score < upper_bound * (1 - 1e-9):
            self._narrowed = self._criterion.narrowed(information, self._narrowed)
        if score > self._best_score * (1 + 1e-9):
            self.best, self._best_score, self._repeats = pulls, score, 0
        elif score > self._best_score * (1 - 1e-9) and self._wins_tie(pulls):
            self.best = pulls
        return score > self._best_score * (1 - 1e-9)

    def _wins_tie(self, pulls: Ints) -> bool:
        rate, best = self._guidance.tie_break, self.best
        if rate is None or best is None or np.array_equal(pulls, best):
            return False
        new, old = (rate(self.arms[each > 0], each[each > 0]) or 0 for each in (pulls, best))
        return new < old - 1e-9

    def _integer_solution(self, least: Ints, seconds: float) -> Ints | None:
        """Return pulls of at least `least` that obey the constraints, by integer programming."""
        from scipy.optimize import Bounds, LinearConstraint, milp  # slow to load, and rarely needed

        limits = self._candidates.limits
        upper = limits.bounds * self._budget
        lower = np.where(limits.is_equality, upper, -np.inf)
        answer = milp(
            -np.ones(len(least)),  # within a spend, the most pulls are likeliest to span
            integrality=np.ones(len(least), dtype=np.int64),
            bounds=Bounds(least, self._most),
            constraints=[
                LinearConstraint(limits.matrix * self._costs, lower, upper),
                self._totals(),
            ],
            options={"node_limit": 200, "time_limit": seconds},
        )
        return None if answer.x is None else np.round(answer.x).astype(np.int64)


class PlainExchange(Exchange):
    """The exchange algorithm for a fixed budget on ordinary arms, by compiled tabu search."""

    _budget: int

    def _use(self, arms: Ints) -> None:
        super()._use(arms)
        self._most = most_pulls(self._candidates.limits.caps, len(arms), self._budget)
        odds, singular = self._weights + 0.5 / len(arms), self._criterion.allows_singular
        self._search = PoolSearch(self._candidates, odds, self._budget, self._most, singular)
        base = self._candidates.base
        unseen = Information.of(base).null_space if len(base) else np.eye(base.shape[1])
        self._unspanned_parts = (
            self._candidates.rows @ unseen
        )  # what the existing pulls do not span
        self._start_work = 300 + 2e-5 * self._unspanned_parts.size * self._unspanned_parts.shape[1]

    def _rounded(self) -> Ints:
        least = self._spanning(self._weights + 1e-12)
        return apportion(self._weights, self._budget, least, self._most)

    def _random_start(self, afresh: bool, daring: bool) -> Ints:
        """Return a random starting design for a local search, as a count of pulls for each arm.

        It keeps part of the rounded optimal weights or of the best design so far, adds arms to
        avoid a singular design, and draws the remaining pulls at random, favouring arms of high
        weight.
        """
        weights, random, budget = self._weights, self._random, self._budget
        if afresh or self.best is None:
            kept = np.floor(weights * max(budget - 3 * int((weights > 0).sum()), 0)).astype(int)
        else:
            shaken = random.integers(2, 4 + min(budget // 3, 12))
            dropped = random.choice(np.flatnonzero(self.best), shaken)
            kept = np.maximum(self.best - np.bincount(dropped, minlength=len(weights)), 0)
        odds = weights + (1 if daring else 0.1) / len(weights)
        draws = random.exponential(size=len(odds)) / odds
        least = self._spanning(np.where(kept > 0, 1.0, 1e-4 * draws.min() / draws))
        pulls: Ints = np.maximum(kept, least)
        if pulls.sum() >= budget:
            return apportion(pulls / pulls.sum(), budget, least, self._most)
        while (missing := budget - int(pulls.sum())) > 0:
            chances = odds * (pulls < self._most)
            drawn = random.multinomial(missing, chances / chances.sum())
            pulls = np.minimum(pulls + drawn, self._most)
        return pulls

    def _spanning(self, priorities: Floats) -> Ints:
        least = np.zeros(len(self.arms), dtype=np.int64)
        if self._criterion.allows_singular:
            priorities = np.where(self._weights > 0, priorities, 0)
        rows = (
            self._unspanned_parts * np.sqrt(np.maximum(priorities / priorities.max(), 0))[:, None]
        )
        if rows.size:
            least[spanning_rows(rows, 1e-13)[0][: self._budget]] = 1
        return least
