"""Dense factorisations and quadratic forms.

Many call LAPACK directly, since on small matrices the wrappers' checks cost more than the work.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import bandwidth, blas, lapack, qr, rq

from solvers.numerics.arrays import Floats, Ints, Numbers, row_blocks, squared_norms

_WIDE = 48  # from so many columns, it pays to make use of a triangular shape
_PANELS = 8


def qr_triangle(*blocks: Floats) -> Floats:
    """Stack the blocks of rows, and return the triangle R of their QR factorisation.

    RᵀR = rowsᵀrows, so R holds the same information in few rows.
    """
    return np.asarray(np.linalg.qr(np.concatenate(blocks, axis=-2), mode="r"))


def inverse_root(rows: Floats) -> Floats:
    """Return a triangular square root W of the inverse Gram matrix: WWᵀ = (rowsᵀrows)⁻¹.

    `rows` is a matrix or a stack of them. Raises LinAlgError if the rows are not of full rank.
    """
    if rows.ndim > 2:
        return np.asarray(np.linalg.inv(qr_triangle(rows)))
    gram = rows.T @ rows
    if (root := root_of_gram(gram, gram.dtype)) is not None:
        return root
    # Forming the product squared the condition number; QR does not.
    if len(rows) >= len(gram):
        root, failed = lapack.dtrtri(qr_triangle(rows))
        if not failed:
            return np.asarray(root)
    raise np.linalg.LinAlgError("The rows do not span.")


def root_of_gram(gram: Floats, precision: np.dtype[Any]) -> Floats | None:
    """Return a triangular W with WWᵀ = gram⁻¹, by a Cholesky factorisation of the upper triangle.

    Return None if the matrix is too ill-conditioned for the `precision` that it was summed in.
    """
    factor, failed = lapack.dpotrf(gram)
    if not failed:
        root, failed = lapack.dtrtri(factor, overwrite_c=1)
    if failed:
        return None
    # tr M · tr M⁻¹ is at least rank², and above that grows with the condition number.
    spread = np.linalg.norm(root) ** 2 * gram.trace()
    limit = max(1e7, 1e4 * len(gram) ** 2) if precision == np.float64 else 100 * len(gram) ** 2
    return np.asarray(root) if spread < limit else None


def weighted_gram(rows: Numbers, weights: Floats) -> Floats:
    """Return the weighted Gram matrix Σ weight · xxᵀ of the rows x, in their precision."""
    gram, used = np.zeros((rows.shape[1],) * 2), np.flatnonzero(weights)
    for block in row_blocks(rows[: len(used)]):
        scaled = rows[used[block]]
        scaled *= np.sqrt(weights[used[block]]).astype(rows.dtype)[:, None]
        gram += scaled.T @ scaled
    return gram


def row_forms(rows: Numbers, factor: Floats, which: Ints | None = None) -> Floats:
    """Return the quadratic form ‖xᵀ factor‖² of each row x, or only of the rows `which`.

    It works in single precision if the rows are single.
    """
    count = len(rows) if which is None else len(which)
    forms, factor = np.empty(count), triangular_if_quicker(factor, count)
    is_triangular = _is_wide_triangle(factor)
    factor = np.asarray(factor, rows.dtype, order="F" if is_triangular else None)
    multiply: Callable[..., Numbers] = blas.strmm if rows.dtype == np.float32 else blas.dtrmm
    for block in row_blocks(rows[:count]):
        picked = rows[block if which is None else which[block]]
        product = multiply(1.0, factor, picked.T, trans_a=1).T if is_triangular else picked @ factor
        forms[block] = squared_norms(product)
    return forms


def double_forms(rows: Numbers, factor: Floats, which: Ints | None = None) -> Floats:
    """Return the quadratic form ‖xᵀ factor‖² of each row x, always in double precision.

    Unlike `row_forms`, it multiplies by a triangle in panels through NumPy. That is slower than
    SciPy's routine, but lets other threads run.
    """
    count = len(rows) if which is None else len(which)
    forms, factor = np.zeros(count), triangular_if_quicker(factor, count)
    columns = factor.shape[1]
    step = max(columns // _PANELS, _WIDE) if _is_wide_triangle(factor) else columns
    for block in row_blocks(rows[:count]):
        picked = np.asarray(rows[block if which is None else which[block]], np.float64)
        for start in range(0, columns, step):
            end = len(factor) if step == columns else start + step  # below it are only zeros
            forms[block] += squared_norms(picked[:, :end] @ factor[:end, start : start + step])
    return forms


def triangular_if_quicker(factor: Floats, count: int) -> Floats:
    """Return a factor that gives the same values of ‖xᵀ factor‖², made triangular if that pays.

    For a large `count` of long vectors x, a triangle halves the work.
    """
    columns = len(factor)
    if (
        factor.shape[1] >= columns >= _WIDE
        and count >= 4 * columns
        and not _is_wide_triangle(factor)
    ):
        return np.asarray(rq(factor, mode="r", check_finite=False)[:, -columns:], np.float64, "F")
    return factor


def _is_wide_triangle(factor: Floats) -> bool:
    return factor.shape[1] == len(factor) >= _WIDE and not bandwidth(factor)[0]


def are_multiples(one: Floats, other: Floats) -> bool:
    """Whether one matrix is a positive multiple of the other, to within rounding."""
    if one.shape != other.shape:
        return False
    first, second = (each / (np.linalg.norm(each) or 1.0) for each in (one, other))
    return np.allclose(first, second, 1e-14, 0)


def semidefinite_solver(matrix: Floats) -> Callable[[Floats], Floats]:
    """Factorise a positive semidefinite matrix, and return a function that solves systems in it.

    Only the upper triangle is read. If Cholesky fails, the diagonal is raised slightly, in place.
    """
    diagonal = matrix.diagonal().copy()
    for jitter in (1e-14, 1e-12, 1e-10, 1e-8, 1e-6, 1e-4):
        factor, failed = lapack.dpotrf(matrix.T, lower=1, clean=0)
        if not failed:
            break
        np.fill_diagonal(matrix, diagonal + jitter * np.abs(diagonal) + 1e-300)
    else:
        raise np.linalg.LinAlgError("The matrix is not positive semidefinite.")

    def solve(right: Floats) -> Floats:
        solution: Floats
        if right.ndim == 1:
            solution = blas.dtrsv(factor, blas.dtrsv(factor, right, lower=1), lower=1, trans=1)
        else:
            solution = lapack.dpotrs(factor, right, lower=1)[0]
        return solution

    return solve


def upper_gram(rows: Floats) -> Floats:
    """Return the rows' inner products, rows·rowsᵀ, in the upper triangle, with zeros below it."""
    product: Floats = blas.dsyrk(1.0, rows.T, trans=1, lower=1).T
    return product


def log_determinant(matrix: Floats) -> float:
    """Return the logarithm of the absolute value of a square matrix's determinant."""
    is_triangular = len(matrix) > 2 * _WIDE and not np.tril(matrix, -1).any()
    triangle = matrix if is_triangular else lapack.dgetrf(matrix)[0]
    return float(np.log(np.abs(triangle.diagonal())).sum())


def smallest_eigenvalue(matrix: Floats) -> float:
    """Return the smallest eigenvalue of a symmetric matrix, or of a whole stack of them."""
    if matrix.ndim > 2:
        return float(np.linalg.eigvalsh(matrix).min())
    return float(lapack.dsyev(matrix, compute_v=0)[0][0])


def semidefinite_root(matrix: Floats) -> Floats:
    """Return a square root F of a symmetric matrix, FFᵀ, taking negative eigenvalues as 0."""
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    root: Floats = eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))
    return root


def spanning_rows(rows: Floats, floor: float) -> tuple[Ints, Floats]:
    """Pick linearly independent rows by pivoted QR. Each adds more than `floor` in a new direction.

    Returns their positions, and an orthonormal basis (as columns) of the directions left over.
    """
    basis, triangle, order = qr(rows.T, pivoting=True, check_finite=False)
    rank = int((np.abs(triangle.diagonal()) > floor).sum())
    return order[:rank].astype(np.int64), np.asarray(basis[:, rank:], np.float64)
