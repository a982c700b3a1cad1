"""One run of the exchange search: move one pull at a time, never straight back."""

from dataclasses import dataclass

import numpy as np

from solvers.criteria.base import Criterion
from solvers.numerics.arrays import Floats, Ints, largest, squared_norms
from solvers.numerics.linalg import compressed, inverse_root
from solvers.numerics.space import Subproblem
from solvers.numerics.swaps import Swaps
from solvers.stopping import ShouldStop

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
        self._base = compressed(candidates.base, spread * np.sqrt(ridge))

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
            pulled = pulls.nonzero()[0]
            rows = self._rows[pulled] * np.sqrt(pulls[pulled])[:, None]
            root = inverse_root(np.concatenate([rows, self._base]))
            score = criterion.score_of_root(root)
            totals = self._limits.matrix @ pulls / self._budget
            obeys = not len(totals) or self._limits.allow(pulls / self._budget, leeway=0)
            if obeys and score > best_score * (1 + 1e-9):
                best, best_score, best_step = pulls.copy(), score, step
            entering = (pulls < self._most).nonzero()[0]
            if allowance.is_spent() or not len(entering):
                break

            leaving, penalty = self._leaving(criterion, pulled, root), None
            if len(totals):
                strictness = min(strictness * (0.8 if obeys else 1.5), 1e9)
                penalty = strictness * self._excess(totals, leaving, entering)
            both = (pulls[leaving] < self._most[leaving]).nonzero()[0]
            idle = both, entering.searchsorted(leaving[both])
            enterers = self._rows if len(entering) == len(pulls) else self._rows[entering]
            swaps = Swaps(root, self._rows[leaving] @ root, enterers @ root, idle, penalty)
            gains = criterion.swap_gains(swaps)
            allowance.work -= self._cost(swaps)

            out, into = self._best_swap(swaps, gains)
            # A tabu swap is allowed if it sets a record.
            record = min(best_score / score * (1 + 1e-6), 2) ** min(criterion.swap_power, 1000)
            if not obeys or gains[out, into] <= record:
                gains[leaves_from[leaving] > step] = -np.inf
                gains[:, (enters_from[entering] > step).nonzero()[0]] = -np.inf
                out, into = self._best_swap(swaps, gains)
            if gains[out, into] == -np.inf:
                if max(leaves_from.max(), enters_from.max()) <= step:
                    break
                continue
            pulls[leaving[out]] -= 1
            pulls[entering[into]] += 1
            tenure = 3 + int(9 * random.random())
            enters_from[leaving[out]] = step + 1 + min(2 * tenure, len(entering) // 2)
            leaves_from[entering[into]] = step + 1 + min(tenure, len(leaving) // 2)
        return best

    def _best_swap(self, swaps: Swaps, gains: Floats) -> tuple[int, int]:
        best = divmod(int(gains.argmax()), len(gains.T))
        if not self._allows_singular and swaps.determinant_ratios[best] < _SINGULAR_RATIO:
            gains[swaps.determinant_ratios < _SINGULAR_RATIO] = -np.inf
            best = divmod(int(gains.argmax()), len(gains.T))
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

    def _cost(self, swaps: Swaps) -> float:
        """Roughly the microseconds that a step of this size takes."""
        rank, table = len(swaps.root), swaps.determinant_ratios.size
        cost = 120 + table * (0.006 + 1.5e-4 * rank + 0.002 * len(self._limits.bounds))
        cost += 1.5e-4 * len(self._rows) * rank * (rank + 20)
        return float(cost) + swaps.extra_cost
