"""M⁻¹ through many swaps, by updates of rank one: each costs a product with a vector."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas

from solvers.numerics.arrays import Floats, Ints

Singles = NDArray[np.float32]

_SINGULAR_RATIO = 1e-3  # single precision cannot tell a smaller determinant from 0


class DeterminantTracker:
    """Tracks how each swap of a run would change det M, as pulls are added and removed.

    M is the information matrix, whose inverse is kept by rank-one updates. `rows` are in
    coordinates where M starts as the identity, which keeps single precision accurate.
    """

    def __init__(self, rows: Singles) -> None:
        self._rows = rows
        self._inverse = np.eye(rows.shape[1], dtype=np.float32, order="F")
        self.variances: Singles = np.vecdot(rows, rows)

    @property
    def prices(self) -> Singles:
        """The first-order gain in the criterion from one more pull of each arm."""
        return self.variances

    def gains(self, leaving: Ints) -> Singles:
        """Return the gain from moving one pull from each `leaving` arm (row) to each arm (column).

        A gain is the relative change in the score, times the rank.
        """
        _, ratios = self._ratios(leaving, self._rows[leaving] @ self._inverse)
        ratios -= 1
        return ratios

    def pull(self, arm: int, sign: int) -> None:
        """Update for one more pull of an arm (`sign` 1), or for one fewer (`sign` −1)."""
        direction = self._inverse @ self._rows[arm]
        self._update(
            arm, direction, self._rows @ direction, sign / (1 + sign * self.variances[arm])
        )

    def _update(self, arm: int, direction: Singles, cross: Singles, share: float) -> None:
        self.variances -= share * cross * cross
        blas.sger(-share, direction, direction, a=self._inverse, overwrite_a=1)

    def _ratios(self, leaving: Ints, directions: Singles) -> tuple[Singles, Singles]:
        """For each swap of a row x for a row y, return xᵀM⁻¹y and the ratio of determinants.

        det M′/det M = (1 − xᵀM⁻¹x)(1 + yᵀM⁻¹y) + (xᵀM⁻¹y)².
        """
        cross = directions @ self._rows.T
        ratios = np.square(cross)
        ratios += (1 - self.variances[leaving, None]) * (1 + self.variances)
        return cross, ratios


class TraceTracker(DeterminantTracker):
    """Tracks how each swap of a run would change a sum of variances, as for A- or I-optimality.

    The sum is tr(KᵀM⁻¹K), where M is the information matrix, and `spread` is K in the rows'
    coordinates.
    """

    def __init__(self, rows: Singles, spread: Floats) -> None:
        super().__init__(rows)
        scaled = spread * np.sqrt(rows.shape[1] / np.vdot(spread, spread))
        self._moments = (scaled @ scaled.T).astype(np.float32)
        self._prices: Singles = np.vecdot(rows @ self._moments, rows)

    @property
    def prices(self) -> Singles:
        return self._prices

    def gains(self, leaving: Ints) -> Singles:
        """Return how far the sum of variances falls if one pull moves from each `leaving` arm (row)
        to each arm (column), by the Woodbury identity."""
        directions = self._rows[leaving] @ self._inverse
        cross, ratios = self._ratios(leaving, directions)
        falls: Singles = (2 * directions @ self._moments @ self._inverse) @ self._rows.T
        falls *= cross
        falls += (1 - self.variances[leaving, None]) * self._prices
        falls -= self._prices[leaving, None] * (1 + self.variances)
        falls /= np.maximum(ratios, _SINGULAR_RATIO)
        falls[ratios < _SINGULAR_RATIO] = -np.inf
        return falls

    def _update(self, arm: int, direction: Singles, cross: Singles, share: float) -> None:
        coupling = self._rows @ (self._inverse @ (self._moments @ direction))
        self._prices += share * cross * (share * self._prices[arm] * cross - 2 * coupling)
        super()._update(arm, direction, cross, share)
