"""Exchange for hundreds of terms, where one step of the tabu search would take a second.

Each round scores every swap once, and then makes many among the best few for each run. A swap may
lose a little, and less from round to round.
"""

from collections.abc import Iterator

import numpy as np

from solvers.numerics.arrays import Floats, Ints, largest, union
from solvers.numerics.linalg import inverse_root
from solvers.numerics.tracking import DeterminantTracker, Singles, TraceTracker
from solvers.stopping import ShouldStop

_MOST_LEAVING = 1000
_SHORTLIST = 1500
_RUNS_AT_ONCE = 4
_TABLE_ROWS = 64
_SWEEPS = 6
_LEAST_GAIN = 1e-4
_FIRST_TOLERANCE = 0.02  # the usual loss that a swap may make at first, as a share of det M
_WARM_ROUNDS = 6
_MOST_ROUNDS = 14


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
    """Return the arms of the runs that add least, and the best few replacements for each."""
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
