"""Proves an exact design optimal, or finds a better one, by branch and bound.

The score is concave and homogeneous in the information matrix M, so its tangent at any M ≻ 0 is an
upper bound: a design with nᵢ pulls of each arm scores at most a constant plus Σ nᵢpᵢ. The *price*
pᵢ is the score's derivative in nᵢ. For a row x of d columns and the score s, it is s·xᵀM⁻¹x/d under
D, and s²·|KᵀM⁻¹x|² under a sum of variances tr(KᵀM⁻¹K).
"""

import math
from typing import NamedTuple

import numpy as np

from solvers.numerics.arrays import Floats, Ints
from solvers.numerics.linalg import qr_triangle
from solvers.stopping import ShouldStop

_SLICE = 50_000_000  # of the kernel's counted work: about 20 ms
_MOST_WORK = 50_000_000  # in one round of exchanges, which cannot be interrupted
_STACK = 2**21  # the open nodes' arms in all, at 32 bytes each
_BATCH = 1000  # rows that join the root's weights at a time
_CHUNK = 2**14  # rows priced at a time


class Proof(NamedTuple):
    """The result of branch and bound: the best exact design, and a lower bound on its efficiency.

    The bound is exactly 1.0 once the design is proven optimal.
    """

    pulls: Ints
    efficiency: float


def prove(
    rows: Floats,
    base: Floats,
    loadings: Floats | None,
    pulls: Ints,
    most: Ints,
    should_stop: ShouldStop,
) -> Proof:
    """Prove by branch and bound that an exact design is the best of its size, or find a better one.

    The design `pulls` must not be singular. Pulls n, with 0 ≤ n ≤ `most`, have the information
    matrix M = baseᵀbase + Σ nᵢxᵢxᵢᵀ. The score is det(M)^(1/d) for d columns, or 1/tr(KᵀM⁻¹K) for
    `loadings` K. A bound on efficiency is returned even if `should_stop` is true from the start.
    """
    from solvers.design.exact.proof_kernel import TIE

    search = _Search(rows, base, loadings, pulls, most, should_stop)
    # Depth first, the bound would stay the root's until the very end. So each pass proves a lower
    # ceiling, in about four times the nodes of the pass before. Early passes also keep fewer rows.
    bound, nodes = search.solve_root(), 0
    step = (bound - search.best) / 32
    while bound > (goal := max(search.best * TIE, search.lowest_ceiling)) and not should_stop():
        ceiling, before = bound - step if bound - 1.5 * step > goal else goal, nodes
        reached, nodes = search.lower_ceiling(ceiling)
        bound = min(bound, reached)
        if reached > ceiling:
            break
        step *= max(0.5, math.log(4) / math.log(max((nodes + 50) / (before + 50), 2)))
    return Proof(search.pulls, 1.0 if bound <= search.best * TIE else search.best / bound)


class _Search:
    """A branch-and-bound search's state: the best exact design, and the continuous relaxation."""

    def __init__(
        self,
        rows: Floats,
        base: Floats,
        loadings: Floats | None,
        pulls: Ints,
        most: Ints,
        should_stop: ShouldStop,
    ) -> None:
        self._rows, self._should_stop, self._total = rows, should_stop, int(pulls.sum())
        self._most = np.minimum(most, self._total)
        self._base = qr_triangle(base)
        self._loadings = np.zeros((0, 0))
        if loadings is not None:
            scaled = loadings.T / np.abs(loadings).max()  # or the squared trace might overflow
            self._loadings = np.ascontiguousarray(qr_triangle(scaled))
        self._most_rows = _MOST_WORK // (rows.shape[1] + 12) ** 2
        self.pulls, self._weights = pulls, pulls.astype(float)
        self.best = self._price()

    def solve_root(self) -> float:
        """Solve the continuous relaxation, and return its upper bound on any design's score."""
        bound = self._bound
        for _ in range(20):
            joining = self._by_price[self._weights[self._by_price] == 0][:_BATCH]
            kept = np.union1d(np.flatnonzero(self._weights), joining)
            if len(kept) > self._most_rows or self._run(kept, 0.0, True)[0] == math.inf:
                break
            score = self._price()
            bound = min(bound, self._bound)
            # The weights need only be accurate beside the gap that branching must close.
            if bound / score - 1 < np.clip((1 - self.best / score) / 50, 1e-10, 1e-3):
                break
        return bound

    def lower_ceiling(self, ceiling: float) -> tuple[float, int]:
        """Try to prove that no design scores above `ceiling`, or find one that does.

        Arms that the continuous relaxation rules out of such a design are skipped. Return the upper
        bound that was proven (∞ if the search was stopped), and the number of nodes visited.
        """
        kept = self._by_price[: self._most_rows]
        is_allowed = self._prices[kept] >= self._margin - (self._bound - ceiling)
        return self._run(kept[is_allowed], ceiling, False)

    def _price(self) -> float:
        """Return the score of the current continuous weights, and store the bound that they give.

        It also stores the score's derivative in each arm's weight (the arm's price). The upper
        bound on every design's score comes from that tangent.
        """
        support, d = np.flatnonzero(self._weights), self._rows.shape[1]
        weighted = self._rows[support] * np.sqrt(self._weights[support, None])
        triangle = qr_triangle(weighted, self._base)
        inverse = np.linalg.inv(triangle)
        if len(self._loadings):
            score = 1 / float(np.sum((self._loadings @ inverse) ** 2))
            factor = score * inverse @ (self._loadings @ inverse).T
        else:
            score = math.exp(np.log(np.diag(triangle) ** 2).mean())
            factor = math.sqrt(score / d) * inverse
        chunks = (self._rows[i : i + _CHUNK] @ factor for i in range(0, len(self._rows), _CHUNK))
        prices = self._prices = np.concatenate([np.einsum("ij,ij->i", z, z) for z in chunks])
        by_price, count = np.flatnonzero(self._most), max(self._total, self._most_rows + 1)
        if len(by_price) > count:
            by_price = by_price[np.argpartition(prices[by_price], -count)[-count:]]
        by_price = self._by_price = by_price[np.argsort(-prices[by_price], kind="stable")]
        last = np.searchsorted(np.cumsum(self._most[by_price]), self._total)
        self._margin = float(prices[by_price[last]])
        surplus = self._most[by_price] @ np.maximum(prices[by_price] - self._margin, 0)
        constant = np.sum((self._base @ factor) ** 2)
        self._bound = float(constant + self._total * self._margin + surplus)
        # Below this ceiling, a pass would need more rows than the kernel can take.
        self.lowest_ceiling = 0.0
        if len(by_price) > self._most_rows:
            left_out = float(prices[by_price[self._most_rows]])
            self.lowest_ceiling = self._bound - self._margin + left_out
        return score

    def _run(self, kept: Ints, ceiling: float, is_root: bool) -> tuple[float, int]:
        """Run the compiled branch and bound on the arms `kept`, and store what it finds.

        Return the upper bound on the score that it proved (∞ if stopped), and the nodes visited.
        """
        from solvers.design.exact import proof_kernel as kernel

        # The kernel finds the marginal price soonest if it meets the rows near it first.
        kept = kept[np.argsort(np.abs(self._prices[kept] - self._margin), kind="stable")]
        rows = np.ascontiguousarray(np.vstack([self._rows[kept], self._base]), dtype=float)
        (size, d), count = rows.shape, len(kept)
        # Each level commits a pull. With room for one node, the kernel only solves its weights.
        levels = 1 if is_root else min(self._total + 2, _STACK // (size + 1))
        nodes = np.empty((levels, 4, size))
        nodes[0] = 1  # the base's rows are arms that are pulled exactly once
        nodes[0, kernel.ARM], nodes[0, kernel.LOWER, :count] = np.arange(size), 0
        nodes[0, kernel.UPPER, :count] = self._most[kept]
        nodes[0, kernel.WEIGHT, :count] = self._weights[kept]
        total, sizes = float(self._total + size - count), np.full(levels, size)
        found, columns, work = np.zeros(size), np.zeros((2, d, size + d)), np.zeros((5, size))
        tree = kernel.Tree(
            rows, self._loadings, total, nodes, sizes, found, columns[0], columns[1], work
        )
        depth, rounds, best, begun = 1, 0, 0.0 if is_root else self.best, 0
        while depth and not self._should_stop():
            depth, rounds, best, ceiling, more = kernel.proof(
                tree, depth, rounds, best, ceiling, _SLICE
            )
            begun += more
        if is_root:
            node, weights = nodes[0, :, : sizes[0]], np.zeros(size)
            weights[node[kernel.ARM].astype(int)] = np.maximum(node[kernel.WEIGHT], 0)
            self._weights[kept] = weights[:count]
        elif best > self.best:
            self.best, self.pulls = best, np.zeros_like(self.pulls)
            self.pulls[kept] = found[:count]
        return math.inf if depth else ceiling, begun
