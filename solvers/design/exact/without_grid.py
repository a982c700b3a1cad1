"""Scores, bounds and orthogonal designs for factors, without listing all their combinations."""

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
    """A design's criterion values and proven efficiencies, for factors with too many combinations
    of levels to list."""

    rank: int
    criteria: dict[str, float | None]
    efficiency: dict[str, float]  # those that are proven
    worst_variance: float | None  # no xᵀM⁻¹x on the grid is larger

    def error_bound(self, model: Model, runs: int, sigma: float, delta: float) -> float | None:
        """Bound the prediction error at all n combinations of levels, with chance 1 − delta.

        The bound is sigma·√(2·log(2n/delta)·worst variance / runs), or None if that variance is
        unknown.
        """
        if self.worst_variance is None:
            return None
        logarithm = math.log(2 * grid_size(model.factors)) - math.log(delta)
        return sigma * math.sqrt(2 * logarithm * self.worst_variance / runs)


def score_runs(model: Model, values: Values) -> Scores:
    """Score a design's runs under each criterion, without listing all combinations of levels.

    Efficiencies are proven only for a multilinear model. With p terms and levels treated alike, its
    rows have ‖x‖² ≤ p all over the grid. So the information matrix has tr M ≤ p, and by Hadamard's
    inequality no design beats M = I: det M ≤ 1, and tr M⁻¹ ≥ p.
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
    """Return the least aliased classical design of `budget` runs that is orthogonal, or None.

    It has the full factorial's information matrix per run, which no design beats.
    """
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
    """Return the runs of the smallest orthogonal design whose size is a prime power, or None.

    Equal weights on those runs are an optimal approximate design.
    """
    sizes = fraction_sizes(model)
    return next(
        (runs for size in sizes if (runs := orthogonal_design(model, size)) is not None), None
    )


def least_aliased(model: Model, designs: list[Values]) -> list[Values]:
    """Sort designs from the least aliased to the most; among equals, by most distinct runs."""
    aliasing = Aliasing(model)

    def faults(values: Values) -> tuple[float, int]:
        distinct, pulls = np.unique(values, axis=0, return_counts=True)
        return round(aliasing.of(distinct, pulls.astype(float)) or 0, 9), -len(distinct)

    return sorted(designs, key=faults) if len(designs) > 1 else designs
