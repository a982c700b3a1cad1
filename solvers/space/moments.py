"""Computes a model's moment matrix over a region, which the I criterion needs.

The moment matrix is the mean of xxᵀ over the region, where x is the model's row at a setting.
"""

import math
from itertools import product

import numpy as np
import scipy

from solvers.numerics.arrays import Floats, row_blocks
from solvers.numerics.linalg import qr_triangle, semidefinite_root
from solvers.numerics.stacks import guess_columns
from solvers.space.factors import Values
from solvers.space.guess_table import guess_names
from solvers.space.model_matrix import Model
from solvers.space.region import Region, chord
from solvers.space.sparse_blends import MOST_FACES, face_count

_MOST_POINTS = 200_000
_SAMPLED = 20_000
_MOST_DIMENSIONS = 6  # of a polytope that is cut into simplices
_NODES_FOR_CURVES = 24  # for a model that is no polynomial


def region_moments(model: Model, region: Region) -> tuple[Floats, Floats]:
    """Return the means of the model's row x, and of xxᵀ, over all the settings in a region.

    They come from a cubature rule, or from a random sample if the rule would be too large. For a
    linear model, factors that can be set independently are integrated separately.
    """
    everything = list(range(len(region.factors)))
    groups = [[at] for at in everything if at not in region.tied]
    if region.tied:
        groups.append(region.tied)
    terms = len(model.names)
    means, moments = np.ones(terms), np.ones((terms, terms))
    for group in groups if model.is_linear else [everything]:
        degree = int(np.array(model.terms)[:, group].sum(axis=1).max())
        nodes = degree + 1 if model.is_polynomial else _NODES_FOR_CURVES
        sample, weights = _rule(region, group, nodes)
        own_means, own_moments = np.zeros(terms), np.zeros((terms, terms))
        for block in row_blocks(sample):
            rows = (
                model.columns(sample[block], group)
                if model.is_linear
                else model.rows(sample[block])
            )
            own_means += weights[block] @ rows
            own_moments += (rows.T * weights[block]) @ rows
        means, moments = means * own_means, moments * own_moments
    return means, moments


def moment_roots(model: Model, region: Region) -> Floats:
    """Return a square root K of the model's moment matrix: KKᵀ is the region's mean of xxᵀ.

    Here x is the model's row at a setting. With several parameter guesses, their roots are stacked
    one above another.
    """
    if model.guess_count == 1:
        return semidefinite_root(region_moments(model, region)[1])
    sample, weights = _rule(region, list(range(len(region.factors))), _NODES_FOR_CURVES)
    columns = guess_columns(list(map(len, guess_names(model.guess_tables))))
    roots = np.zeros((model.width, len(model.names)))
    for block in row_blocks(sample, 2000):
        rows = model.rows(sample[block]) * np.sqrt(weights[block])[:, None]
        for own in columns:
            root = qr_triangle(roots[own].T, rows[:, own]).T
            roots[own, : len(root)] = root
    return roots


def _rule(region: Region, group: list[int], nodes: int) -> tuple[Values, Floats]:
    """Return points and weights, adding up to 1, that average over the factors in `group`."""
    if (rule := _cubature(region, group, nodes)) is not None:
        return rule[0], rule[1] / rule[1].sum()
    return region.sample(_SAMPLED, np.random.default_rng(0)), np.full(_SAMPLED, 1 / _SAMPLED)


def _cubature(region: Region, group: list[int], nodes: int) -> tuple[Values, Floats] | None:
    """Return a cubature rule that is exact up to degree 2·nodes − 1, or None if it is too large."""
    factors = region.factors
    in_polytope = [at for at in group if at in region.coupled and factors[at].is_continuous]
    if in_polytope and len(in_polytope) < len(region.coupled):
        return None  # its shape would depend on the other factors' levels
    rules: list[tuple[list[int], Floats, Floats]] = []
    if in_polytope:
        if (rule := (_on_faces if region.at_most else _on_polytope)(region, nodes)) is None:
            return None
        rules.append((in_polytope, *rule))
    for at in (at for at in group if at not in in_polytope):
        if factors[at].is_continuous:
            points, weights = np.polynomial.legendre.leggauss(nodes)
            points = factors[at].middle + factors[at].half_width * points
        else:
            points, weights = factors[at].level_values, np.ones(len(factors[at].levels))
        rules.append(([at], points[:, None], weights))
    sizes = [len(weights) for _, _, weights in rules]
    if math.prod(sizes) > _MOST_POINTS:
        return None
    values, products = np.tile(region.lows, (math.prod(sizes), 1)), np.ones(math.prod(sizes))
    picks = np.unravel_index(np.arange(len(values)), sizes)
    for (columns, points, weights), picked in zip(rules, picks, strict=True):
        values[:, columns] = points[picked]
        products *= weights[picked]
    return values, products * (region.allows(values) if set(group) >= set(region.tied) else 1)


def _on_faces(region: Region, nodes: int) -> tuple[Floats, Floats] | None:
    """Return a cubature rule over the faces that a mixture's `at_most` allows, weighted by area."""
    assert region.at_most is not None
    if face_count(region.lows[list(region.components)], region.at_most) > MOST_FACES:
        return None
    dimensions = max((face.polytope[1].shape[1] for face in region.faces), default=0)
    points, weights = [], []
    for face in region.faces:
        origin, axes, _, _ = face.polytope
        if axes.shape[1] == dimensions:
            rule = _on_polytope(face, nodes) if dimensions else (origin[None], np.ones(1))
            if rule is None:
                return None
            points.append(rule[0])
            weights.append(rule[1] * np.linalg.svd(axes / region.total, compute_uv=False).prod())
    return (np.vstack(points), np.concatenate(weights)) if points else None


def _on_polytope(region: Region, nodes: int) -> tuple[Floats, Floats] | None:
    """Return a cubature rule over the region's polytope, or None if it would be too large.

    The polytope is cut into simplices, and Gauss–Jacobi points are mapped from a cube onto each.
    """
    from scipy.spatial import ConvexHull, QhullError  # slow to load

    origin, axes, _, _ = region.polytope
    dimensions = axes.shape[1]
    if not 0 < dimensions <= _MOST_DIMENSIONS or nodes**dimensions > _MOST_POINTS:
        return None
    corners = vertices(region)
    try:
        facets = corners[:, None] if dimensions == 1 else corners[ConvexHull(corners).simplices]
    except QhullError:
        return None
    if len(facets) * nodes**dimensions > _MOST_POINTS:
        return None
    rules = [
        scipy.special.roots_jacobi(nodes, dimensions - 1 - axis, 0) for axis in range(dimensions)
    ]
    cube = (np.array(list(product(*(points for points, _ in rules)))) + 1) / 2
    weights = np.array(list(product(*(weights for _, weights in rules)))).prod(axis=1)
    left = np.cumprod(np.column_stack([np.ones(len(cube)), 1 - cube[:, :-1]]), axis=1)
    # Each facet makes a simplex with the inner point, which is 0.
    points = ((cube * left) @ facets).reshape(-1, dimensions)
    return origin + points @ axes.T, np.outer(np.abs(np.linalg.det(facets)), weights).ravel()


def vertices(region: Region) -> Floats:
    """Return the corners of a constrained region, in the coordinates of `Region.polytope`."""
    from scipy.spatial import HalfspaceIntersection

    _, _, sides, room = region.polytope
    if sides.shape[1] == 1:
        return np.array(chord(room, sides[:, 0]))[:, None]
    is_side = np.abs(sides).max(axis=1) > 1e-12
    halfspaces = np.column_stack([sides, -room])[is_side]
    corners = HalfspaceIntersection(halfspaces, np.zeros(sides.shape[1])).intersections
    return np.asarray(corners[np.unique(corners.round(9), axis=0, return_index=True)[1]])
