"""What every change of one run would gain, kept up to date as changes are made.

With M = XᵀV⁻¹X and A = M⁻¹, changing run i's row by δ is an update of rank two. Where u is row i of
V⁻¹X and v = (V⁻¹)ᵢᵢ:    det M′/det M = (1 + δᵀAu)² + δᵀAδ·(v − uᵀAu)
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from solvers.models.blocks import Blocking
from solvers.models.factors import Values
from solvers.numerics.arrays import Flags, Floats, Ints

_SINGULAR_RATIO = 1e-7
_REFRESH_STEPS = 200
_JOLT = 30  # after a change of det M by such a factor, an update would lose digits
_TRACE_OF_INFORMATION = 1e-7  # lets the search start from, and pass through, singular designs

# For some runs: the settings that each move leads to, their rows, and which are allowed.
Neighbours = Callable[[Values], tuple[Values, Floats, Flags]]


@dataclass(frozen=True)
class Objective:
    """log det M, or −p·log tr(KᵀM⁻¹K), where M has `base` added. Rows have mean square about 1."""

    rows: Callable[[Values], Floats]
    blocking: Blocking | None
    base: Floats
    loadings: Floats | None

    def information(self, rows: Floats) -> Floats:
        """Of one design's rows, or of a stack of them."""
        weighted = rows if self.blocking is None else self.blocking.weighted(rows)
        ridge = _TRACE_OF_INFORMATION * np.eye(len(self.base))
        return np.asarray(rows.swapaxes(-1, -2) @ weighted + (self.base + ridge))

    def scores(self, designs: Values) -> Floats:
        rows = self.rows(designs.reshape(-1, designs.shape[-1])).reshape(*designs.shape[:2], -1)
        information = self.information(rows)
        if self.loadings is None:
            return np.asarray(np.linalg.slogdet(information)[1])
        traces = (np.linalg.solve(information, self.loadings) * self.loadings).sum(axis=(1, 2))
        return np.asarray(-len(self.base) * np.log(np.abs(traces)))


class MoveTable:
    """A row for each of the `active` runs, and a column for each move."""

    def __init__(
        self,
        objective: Objective,
        neighbours: Neighbours,
        settings: Values,
        active: Ints,
        is_rough: bool,
    ) -> None:
        """`is_rough` halves the time of a large table, and leaves about five digits."""
        self._objective, self._neighbours, self._active = objective, neighbours, active
        self.settings = settings.copy()
        self._rows = np.ascontiguousarray(objective.rows(settings))
        self._targets, moved, self.allowed = neighbours(settings[active])
        self._changes = np.ascontiguousarray(
            moved - self._rows[active, None], np.float32 if is_rough else float
        )
        self.allowed = self.allowed & (np.abs(self._changes).max(axis=2, initial=0) > 1e-9)
        blocking = objective.blocking
        self._diagonal = np.ones(len(settings)) if blocking is None else 1 - blocking.shares
        self._refresh()

    @property
    def size(self) -> int:
        return self._changes.size

    def gains(self) -> Floats:
        """For each move, exp of the rise in the score; for a trace, of that over the terms."""
        weighted = self._weighted[self._active]
        forms = []
        for matrix, squares in zip(self._matrices, self._squares, strict=True):
            directions = weighted @ matrix
            crosses = np.matvec(self._changes, directions.astype(self._changes.dtype))
            forms.append((squares, crosses, np.vecdot(directions, weighted)[:, None]))
        return self._gains(forms, self._diagonal[self._active, None]) * self.allowed

    def needed(self, score: float) -> float:
        """The gain that would lead to this score."""
        terms = 1 if self._objective.loadings is None else len(self._rows.T)
        return float(np.exp(min((score - self.score) / terms, 100)))

    def move(self, row: int, column: int, gain: float) -> None:
        run, change = self._active[row], self._changes[row, column].astype(float)
        pair = np.array([change, self._weighted[run]])
        self.settings[run] = self._targets[row, column]
        self._rows[run] += change
        if (blocking := self._objective.blocking) is not None:
            self._weighted[run] += change
            self._weighted[blocking.blocks == blocking.blocks[run]] -= blocking.shares[run] * change
        targets, moved, allowed = self._neighbours(self.settings[run : run + 1])
        self._targets[row], self._changes[row] = targets[0], moved[0] - self._rows[run]
        self._steps += 1
        if self._steps > _REFRESH_STEPS or not 1 / _JOLT < gain < _JOLT:
            self._refresh()
        else:
            self._update(pair, float(self._diagonal[run]), gain)
            for matrix, squares in zip(self._matrices, self._squares, strict=True):
                squares[row] = np.vecdot(self._changes[row] @ matrix, self._changes[row])
        self.allowed[row] = allowed[0] & (self._squares[0][row] > 1e-16)

    def best_swap(self) -> tuple[int, int, float]:
        """The two runs that gain most by changing blocks: δ = xⱼ − xᵢ and u = uᵢ − uⱼ."""
        blocking, runs = self._objective.blocking, self._active
        assert blocking is not None
        rows, weighted = self._rows[runs], self._weighted[runs]

        def differences(left: Floats, right: Floats) -> Floats:
            kernel = left @ right.T
            return np.asarray(kernel.diagonal() + kernel.diagonal()[:, None] - kernel - kernel.T)

        forms = [
            (
                differences(rows @ matrix, rows),
                -differences(rows @ matrix, weighted),
                differences(weighted @ matrix, weighted),
            )
            for matrix in self._matrices
        ]
        gains = self._gains(forms, self._diagonal[runs] + self._diagonal[runs, None])
        gains *= blocking.blocks[runs] != blocking.blocks[runs, None]
        one, other = divmod(int(gains.argmax()), len(runs))
        return int(runs[one]), int(runs[other]), float(gains[one, other])

    def _gains(self, forms: list[tuple[Floats, Floats, Floats]], diagonal: Floats) -> Floats:
        """From δᵀQδ, δᵀQu and uᵀQu, for Q = A and, for a trace, Q = AKKᵀA too."""
        (a, b, _), room = forms[0], diagonal - forms[0][2]
        b = b + 1
        ratios = b * b + a * room
        if len(forms) == 1:
            return ratios
        falls = room * forms[1][0] + 2 * b * forms[1][1] - a * forms[1][2]
        left = self._trace - falls / np.maximum(ratios, _SINGULAR_RATIO)
        return np.asarray((ratios > _SINGULAR_RATIO) * self._trace / np.maximum(left, 1e-300))

    def _update(self, pair: Floats, diagonal: float, gain: float) -> None:
        """A′ = A − W·C·Wᵀ, with W = A·[δ u], by the Woodbury identity."""
        directions = np.concatenate([pair @ matrix for matrix in self._matrices])
        (a, b), (_, c) = (directions[:2] @ pair.T).tolist()
        b, c = b + 1, c - diagonal
        core = np.array([[c, -b], [-b, a]]) / (a * c - b * b)
        cores = [core]
        if len(self._matrices) > 1:
            outer = core @ (directions[2:] @ pair.T) @ core
            cores.append(np.block([[-outer, core], [core, np.zeros((2, 2))]]))
            self._trace /= gain
        self.score += np.log(gain) * (1 if len(cores) == 1 else len(directions.T))
        flat = self._changes.reshape(-1, directions.shape[1])
        # BLAS is quicker over each vector than over so thin a matrix.
        along = np.array([flat @ each for each in directions.astype(flat.dtype)], dtype=float)
        for matrix, squares, own in zip(self._matrices, self._squares, cores, strict=True):
            used = along[: len(own)]
            matrix -= directions[: len(own)].T @ (own @ directions[: len(own)])
            squares -= (own @ used * used).sum(axis=0).reshape(squares.shape)

    def _refresh(self) -> None:
        objective, self._steps = self._objective, 0
        blocking, information = objective.blocking, objective.information(self._rows)
        self._weighted = self._rows if blocking is None else blocking.weighted(self._rows)
        inverse = np.linalg.inv(information)
        self._matrices = [(inverse + inverse.T) / 2]
        self.score = float(np.linalg.slogdet(information)[1])
        if objective.loadings is not None:
            spread = inverse @ objective.loadings
            self._trace = abs(float(np.vdot(spread, objective.loadings)))
            self._matrices.append(spread @ spread.T)
            self.score = -len(inverse) * float(np.log(self._trace))
        flat = self._changes.reshape(-1, len(inverse))
        shape = self._changes.shape[:2]
        self._squares = [
            np.vecdot(flat @ matrix.astype(flat.dtype), flat).reshape(shape).astype(float)
            for matrix in self._matrices
        ]
