"""What can be proven of runs on factors without listing their grid."""

import math
from dataclasses import dataclass

import numpy as np

from solvers.design.exact.classical import array_levels, constructions, fraction_sizes
from solvers.numerics.information import Information
from solvers.space.aliasing import Aliasing
from solvers.space.candidates import grid_size
from solvers.space.factors import Values
from solvers.space.model_matrix import Model

_ORTHOGONAL = 1e-9


@dataclass(frozen=True)
class Scores:
    """Of runs on a grid that was never listed."""

    rank: int
    criteria: dict[str, float | None]
    efficiency: dict[str, float]  # those that are proven
    worst_variance: float | None  # no xᵀM⁻¹x on the grid is larger

    def error_bound(self, model: Model, runs: int, sigma: float, delta: float) -> float | None:
        """σ·√(2·log(2n/δ)·max xᵀM⁻¹x / runs), over the n combinations."""
        if self.worst_variance is None:
            return None
        logarithm = math.log(2 * grid_size(model.factors)) - math.log(delta)
        return sigma * math.sqrt(2 * logarithm * self.worst_variance / runs)


def score_runs(model: Model, values: Values) -> Scores:
    """In a multilinear model of p terms, with levels treated alike, ‖x‖² ≤ p all over the grid.

    So tr M ≤ p, and no design beats M = I, by Hadamard's inequality: det M ≤ 1, tr M⁻¹ ≥ p.
    """
    rows, scale = model.rows(values) * np.sqrt(1 / len(values)), model.even_scale()
    information, terms = Information.of(rows), rows.shape[1]
    if information.is_singular:
        return Scores(information.rank, dict.fromkeys("DGAE"), dict.fromkeys("DGAE", 0.0), None)
    root = information.root
    variances = np.linalg.svd(root if scale is None else scale @ root, compute_uv=False) ** 2
    total, worst = float(variances.sum()), float(variances[0])
    criteria = {"D": -2 * float(np.linalg.slogdet(root)[1]), "G": None, "A": total, "E": worst}
    if not model.is_multilinear:
        # Coded columns still lie within ±1.
        largest = (
            terms * float(np.linalg.norm(root, 2)) ** 2
            if model.has_intercept and not model.components
            else None
        )
        return Scores(terms, criteria, {}, largest)
    bounds = {"D": math.exp(-np.log(variances).mean()), "A": terms / total, "E": 1 / worst}
    if worst < 1 + _ORTHOGONAL:
        criteria["G"] = terms * worst
    if all(f.level_count == 2 or not f.is_numeric for f in model.factors):
        criteria["I"], bounds["I"] = total, bounds["A"]
    efficiency = {name: min(bound, 1.0) for name, bound in (bounds | {"G": 1 / worst}).items()}
    return Scores(terms, criteria, efficiency, terms * worst)


def orthogonal_design(model: Model, budget: int) -> Values | None:
    """The least aliased construction with the full factorial's M, which no design beats."""
    terms = len(model.names)
    if not model.is_multilinear or budget < terms or budget % math.lcm(*array_levels(model)):
        return None
    scale = model.even_scale()
    ideal = np.eye(terms) if scale is None else scale.T @ scale
    designs = []
    for values in constructions(model, budget):
        rows = model.rows(values)
        if np.abs(rows.T @ rows / budget - ideal).max() < _ORTHOGONAL / terms:
            designs.append(values)
    return least_aliased(model, designs)[0] if designs else None


def orthogonal_weights(model: Model) -> Values | None:
    """Runs whose shares are optimal weights: the smallest such design of a prime power of runs."""
    sizes = fraction_sizes(model)
    return next(
        (runs for size in sizes if (runs := orthogonal_design(model, size)) is not None), None
    )


def least_aliased(model: Model, designs: list[Values]) -> list[Values]:
    """The designs in that order; of equals, the one with more distinct runs comes first."""
    aliasing = Aliasing(model)

    def faults(values: Values) -> tuple[float, int]:
        distinct, pulls = np.unique(values, axis=0, return_counts=True)
        return round(aliasing.of(distinct, pulls.astype(float)) or 0, 9), -len(distinct)

    return sorted(designs, key=faults) if len(designs) > 1 else designs
