"""Simulated annealing over swaps of runs, for exact designs with hundreds of terms."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas

from solvers.numerics.arrays import Floats, Ints, largest, union
from solvers.numerics.linalg import inverse_root
from solvers.stopping import ShouldStop

Singles = NDArray[np.float32]

_MOST_LEAVING = 1000  # runs that may be replaced in one round
_SHORTLIST = 1500  # about so many arms may replace them
_RUNS_AT_ONCE = 4  # each step makes the best swap among so many runs
_TABLE_ROWS = 64  # runs whose swaps with the whole pool are rated at a time
_SWEEPS = 6  # through the runs, in one round
_LEAST_GAIN = 1e-4
_FIRST_TOLERANCE = 0.02  # the usual loss that a swap may make at first, as a share of det M
_WARM_ROUNDS = 6  # after these, a swap must gain
_MOST_ROUNDS = 14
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
        """Return the benefit of moving a pull from each `leaving` arm (row) to any arm (column).

        It is measured as the relative increase in the determinant of the information matrix.
        """
        _, ratios = self._ratios(leaving, self._rows[leaving] @ self._inverse)
        ratios -= 1
        return ratios

    def pull(self, arm: int, sign: int) -> None:
        """Update the inverse information matrix for one more pull of an arm, or one fewer.

        `sign` is 1 to add the pull, and −1 to take it away.
        """
        direction = self._inverse @ self._rows[arm]
        self._update(
            arm, direction, self._rows @ direction, sign / (1 + sign * self.variances[arm])
        )

    def _update(self, arm: int, direction: Singles, cross: Singles, share: float) -> None:
        self.variances -= share * cross * cross
        blas.sger(-share, direction, direction, a=self._inverse, overwrite_a=1)

    def _ratios(self, leaving: Ints, directions: Singles) -> tuple[Singles, Singles]:
        """Return xᵀM⁻¹y and the ratio of new to old det M, for each swap of a run x for an arm y.

        M is the information matrix, and the ratio is (1 − xᵀM⁻¹x)(1 + yᵀM⁻¹y) + (xᵀM⁻¹y)².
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


def anneal(
    loadings: Floats | None,
    rows: Singles,
    base: Floats,
    pulls: Ints,
    most: Ints,
    should_stop: ShouldStop,
) -> Iterator[Ints]:
    """Improve an exact design by simulated annealing over swaps, and yield its pulls each round.

    It maximises det M or, given `loadings` K, minimises tr(KᵀM⁻¹K). The information matrix M =
    baseᵀbase + Σ pulls · xxᵀ must not be singular at the start. `most` caps each arm's pulls.

    Each round scores every swap once, and then makes many among the best few for each run. A swap
    may lose a little, and less from round to round.
    """
    random = np.random.default_rng(0)
    for round_ in range(_MOST_ROUNDS):
        if should_stop():
            return
        pulled = np.flatnonzero(pulls)
        root = inverse_root(np.vstack([rows[pulled] * np.sqrt(pulls[pulled, None]), base]))
        spread = None if loadings is None else root.T @ loadings
        tolerance = _FIRST_TOLERANCE * max(1 - round_ / _WARM_ROUNDS, 0)
        whitened, before = rows @ root.astype(np.float32), pulls
        shortlist = _shortlist(_tracker(whitened, spread), pulls, most)
        pulls, tracker = pulls.copy(), _tracker(whitened[shortlist], spread)
        pulls[shortlist] = _sweep(
            tracker, pulls[shortlist], most[shortlist], tolerance, random, should_stop
        )
        yield pulls
        if not tolerance and np.array_equal(pulls, before):
            return


def _tracker(rows: Singles, spread: Floats | None) -> DeterminantTracker:
    return DeterminantTracker(rows) if spread is None else TraceTracker(rows, spread)


def _shortlist(whole: DeterminantTracker, pulls: Ints, most: Ints) -> Ints:
    """Return the arms to try swaps among: the least useful in the design, and substitutes."""
    pulled = np.flatnonzero(pulls)
    leaving = pulled[largest(-whole.prices[pulled], _MOST_LEAVING)]
    arms = [leaving]
    for start in range(0, len(leaving), _TABLE_ROWS):
        runs = leaving[start : start + _TABLE_ROWS]
        gains = whole.gains(runs)
        gains[:, pulls >= most] = gains[np.arange(len(runs)), runs] = -np.inf
        for _ in range(min(max(_SHORTLIST // len(leaving), 1), 6)):
            arms.append(gains.argmax(axis=1))
            gains[:, arms[-1]] = -np.inf
    return union(*arms)


def _sweep(
    tracker: DeterminantTracker,
    pulls: Ints,
    most: Ints,
    tolerance: float,
    random: np.random.Generator,
    should_stop: ShouldStop,
) -> Ints:
    for _ in range(_SWEEPS):
        before, order = pulls.copy(), random.permutation(np.flatnonzero(pulls))
        for start in range(0, len(order), _RUNS_AT_ONCE):
            if should_stop():
                break
            runs = order[start : start + _RUNS_AT_ONCE]
            gains = tracker.gains(runs)
            gains[:, pulls >= most] = gains[np.arange(len(runs)), runs] = -np.inf
            out, into = divmod(int(gains.argmax()), len(pulls))
            if gains[out, into] > _LEAST_GAIN - tolerance * random.exponential():
                tracker.pull(into, 1)
                tracker.pull(int(runs[out]), -1)
                pulls[into] += 1
                pulls[runs[out]] -= 1
        if np.array_equal(before, pulls):
            break
    return pulls
