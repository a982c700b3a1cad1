"""Detect whether a pool of vectors has an intercept.

Without one, the model forces the response to be 0 at the origin, which is rarely meant.
"""

import numpy as np

from solvers.numerics.arrays import Flags, Numbers

_ROUNDING = 1e-9


def columns_of_ones(vectors: Numbers) -> Flags:
    """Return a flag for each column: whether it is 1 in every row."""
    is_ones: Flags = vectors[0] == 1
    is_ones[is_ones] = (vectors[:, is_ones] == 1).all(axis=0)
    return is_ones


def has_intercept(vectors: Numbers) -> bool:
    """Whether the vectors allow an intercept: some combination of the columns is 1 in every row.

    This is judged from a sample of the rows.
    """
    count, columns = vectors.shape
    size = min(count, 2 * min(count, columns) + 100)
    sample = np.asarray(vectors[np.random.default_rng(0).choice(count, size, replace=False)], float)
    if not np.isfinite(sample).all():
        return False
    with_sums = np.column_stack([sample, sample.sum(axis=1)])
    if (np.ptp(with_sums, axis=0) < _ROUNDING * np.abs(with_sums[0])).any():
        return True
    sample /= np.maximum(np.abs(sample).max(axis=0), 1e-300)
    if len(np.unique((sample @ np.sqrt(np.arange(2, columns + 2))).round(9))) <= columns:
        return False  # so few arms fit anything
    # The normal equations are exact enough for this, and far quicker on a wide pool.
    gram = sample.T @ sample
    gram[np.diag_indices(columns)] *= 1 + 1e-12
    fitted = sample @ np.linalg.solve(gram + 1e-300 * np.eye(columns), sample.sum(axis=0))
    return bool(np.abs(fitted - 1).max() < 1e-4)
