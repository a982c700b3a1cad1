"""A design's information matrix M, which may be singular, in the form that criteria need."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from solvers.numerics.arrays import Floats
from solvers.numerics.linalg import inverse_root, qr_triangle, root_of_gram

_SINGULAR = 1e-10  # relative to the largest singular value of the weighted arms
_ESTIMABLE = 1e-9  # the part of a unit vector that may lie outside the range of M


@dataclass(frozen=True)
class Information:
    """A design's information matrix M, held as a square root of its inverse, and its null space.

    With several guesses at the model, each array has a matrix per guess, padded with zero columns.
    """

    root: Floats  # W, with WWᵀ the pseudo-inverse of M
    null_space: Floats  # orthonormal columns: the directions that the design does not see

    @classmethod
    def of(cls, rows: Floats) -> "Information":
        """Factorise the information matrix M = rowsᵀrows, which may be singular."""
        with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
            root = inverse_root(rows)
            if _condition(root, rows) * _SINGULAR**2 < 1:
                return cls(root, root[..., :0])
        _, singular, right = np.linalg.svd(qr_triangle(rows))
        if rows.ndim == 2:
            rank = int((singular > _SINGULAR * singular[0]).sum())
            return cls(right[:rank].T / singular[:rank], right[rank:].T)
        singular = np.pad(singular, [(0, 0), (0, rows.shape[-1] - singular.shape[1])])[:, None]
        is_seen = singular > _SINGULAR * singular[..., :1]
        unseen = (right.mT * ~is_seen)[..., int(is_seen.sum(axis=-1).min()) :]
        return cls(right.mT / np.where(is_seen, singular, np.inf), unseen)

    @classmethod
    def of_gram(cls, gram: Floats) -> "Information | None":
        """Factorise an information matrix that is given directly, and not by its rows.

        Return None if it is so near to singular that only its rows would give enough digits.
        """
        root = root_of_gram(gram, np.dtype(np.float64))
        return None if root is None else cls(root, root[:, :0])

    @property
    def rank(self) -> int:
        return int(self.null_space.shape[-2] - self.null_space.shape[-1])

    @property
    def is_singular(self) -> bool:
        return bool(self.null_space.size)

    def estimates(self, directions: Floats) -> bool:
        """Whether the design can estimate all these orthonormal combinations of coefficients."""
        return not self.is_singular or np.abs(self.null_space.mT @ directions).max() <= _ESTIMABLE


def _condition(root: Floats, rows: Floats) -> float:
    """Return tr M · tr M⁻¹, which bounds the condition number of M = rowsᵀrows.

    For a stack of matrices, return the largest.
    """
    if rows.ndim == 2:
        return float(np.vdot(root, root) * np.vdot(rows, rows))
    return float((np.square(root).sum(axis=(1, 2)) * np.square(rows).sum(axis=(1, 2))).max())
