"""One run of the exchange search: move one pull at a time, never straight back."""

from dataclasses import dataclass

import numpy as np

from solvers.arrays import Floats, Ints, largest, squared_norms
from solvers.criteria.base import Criterion
from solvers.limits import FEASIBLE
from solvers.linalg import inverse_root
from solvers.result import ShouldStop
from solvers.space import Subproblem
from solvers.swaps import Swaps

_MOST_LEAVING = 150  # in a larger design, only the cheapest arms are offered for a swap
_SINGULAR_RATIO = 1e-6  # a swap that shrinks det M this much is taken to make it 0


@dataclass
class Allowance:
    """The search's remaining work, counted by the sizes of its steps so that runs repeat."""

    work: float
    should_stop: ShouldStop

    def is_spent(self) -> bool:
        return self.work <= 0 or self.should_stop()


class TabuSearch:
    def __init__(
        self, candidates: Subproblem, budget: int, most: Ints, allows_singular: bool
    ) -> None:
        self._budget, self._most, self._limits = budget, most, candidates.limits
        self._allows_singular = allows_singular
        self._rows = candidates.rows / np.sqrt(budget)
        # A trace of information in every direction lets the search pass through singular designs.
        spread = candidates.completed().weighted_rows(np.full(len(most), 1 / len(most)))
        ridge = (1e-6 if allows_singular else 1e-10) / budget
        self._base = np.linalg.qr(np.vstack([candidates.base, spread * np.sqrt(ridge)]), mode="r")

    def run(
        self, criterion: Criterion, pulls: Ints, random: np.random.Generator, allowance: Allowance
    ) -> Ints | None:
        """The best design met on the way from `pulls` that obeys the constraints, if any did."""
        pulls = pulls.copy()
        best, best_score, best_step = None, 0.0, 0
        enters_from, leaves_from = np.zeros((2, len(pulls)), dtype=np.int64)
        patience = min(60, 3 * len(pulls))
        # The price of breaking a constraint adapts, so the search weaves along the boundary.
        strictness = 1.0
        step = 0
        while step - best_step <= patience:
            step += 1
            pulled = np.flatnonzero(pulls)
            rows = self._rows[pulled] * np.sqrt(pulls[pulled])[:, None]
            root = inverse_root(np.concatenate([rows, self._base]))
            score = criterion.score_of_root(root)
            totals = self._limits.matrix @ pulls / self._budget
            obeys = not len(totals) or self._limits.excess(totals).max() <= FEASIBLE
            if obeys and score > best_score * (1 + 1e-9):
                best, best_score, best_step = pulls.copy(), score, step
            entering = np.flatnonzero(pulls < self._most)
            if allowance.is_spent() or not len(entering):
                break

            leaving = self._leaving(criterion, pulled, root)
            swaps = Swaps(root, self._rows[leaving] @ root, self._rows[entering] @ root)
            if len(totals):
                strictness = min(strictness * (0.8 if obeys else 1.5), 1e9)
                swaps.penalty += score * strictness * self._excess(totals, leaving, entering)
            if not self._allows_singular:
                swaps.penalty[swaps.determinant_ratios < _SINGULAR_RATIO] = np.inf
            _, same_out, same_in = np.intersect1d(leaving, entering, True, return_indices=True)
            swaps.penalty[same_out, same_in] = np.inf
            scores = criterion.score_swaps(swaps)
            allowance.work -= self._cost(criterion, swaps)

            out, into = divmod(int(scores.argmax()), len(entering))
            if best is None or scores[out, into] <= best_score * (1 + 1e-6) or not obeys:
                scores[leaves_from[leaving] > step] = -np.inf
                scores[:, enters_from[entering] > step] = -np.inf
                out, into = divmod(int(scores.argmax()), len(entering))
            if scores[out, into] == -np.inf:
                if max(leaves_from.max(), enters_from.max()) <= step:
                    break
                continue
            pulls[leaving[out]] -= 1
            pulls[entering[into]] += 1
            tenure = int(random.integers(3, 10))
            enters_from[leaving[out]] = step + 1 + min(tenure, len(entering) // 2)
            leaves_from[entering[into]] = step + 1 + min(tenure, len(leaving) // 3)
        return best

    def _leaving(self, criterion: Criterion, pulled: Ints, root: Floats) -> Ints:
        if len(pulled) <= _MOST_LEAVING:
            return pulled
        prices = squared_norms(self._rows[pulled] @ criterion.guide().gradient(root))
        return pulled[largest(-prices, _MOST_LEAVING)]

    def _excess(self, totals: Floats, leaving: Ints, entering: Ints) -> Floats:
        """How far the constraints are broken, in all, after each swap."""
        limits = self._limits
        excess = np.zeros((len(leaving), len(entering)))
        for row, over, equal in zip(
            limits.matrix / self._budget, totals - limits.bounds, limits.is_equality, strict=True
        ):
            if equal or over + np.ptp(row) > 0:
                after = (over - row[leaving])[:, None] + row[entering]
                excess += np.abs(after) if equal else np.maximum(after, 0)
        return excess

    def _cost(self, criterion: Criterion, swaps: Swaps) -> float:
        """Roughly the microseconds that a step of this size takes."""
        rank, table = len(swaps.root), swaps.penalty.size
        cost = 90 + table * (0.008 + 1.5e-4 * rank + 0.002 * len(self._limits.bounds))
        cost += 1.5e-4 * len(self._rows) * rank * (rank + 20)
        return cost + swaps.extra_cost
