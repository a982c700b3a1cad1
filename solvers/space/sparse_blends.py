"""Mixtures in which a run has only a few of the components: the faces of the simplex."""

import math
from itertools import combinations

import numpy as np

from solvers.numerics.arrays import Floats

MOST_FACES = 60
_ENOUGH_INSIDE = 0.25  # of the draws
_SEARCHED_FACES, _MOST_NODES = 20, 2000


def sparse_blends(
    lows: Floats, highs: Floats, total: float, at_most: int, count: int, random: np.random.Generator
) -> Floats:
    """Draw `count` random mixtures that add up to `total`, each with only `at_most` components.

    Each draw picks its components, and then uniform amounts of them. A draw may exceed the upper
    limits `highs`, and the caller must drop it. If most would, they are pulled in towards the
    middle of the allowed amounts, so the result is then only roughly uniform.
    """
    keys = random.random((count, len(lows))) - (lows > 0)
    is_in = keys <= np.sort(keys, axis=1)[:, at_most - 1, None]
    shares, spare = random.exponential(size=keys.shape) * is_in, total - lows.sum()
    extras, rooms = spare * shares / shares.sum(axis=1, keepdims=True), (highs - lows) * is_in
    is_over = (extras > rooms).any(axis=1)
    if at_most > 1 and is_over.mean() > 1 - _ENOUGH_INSIDE:
        middles = spare * rooms / rooms.sum(axis=1, keepdims=True)
        lines = extras - middles
        reaches = np.where(lines > 0, (rooms - middles) / np.maximum(lines, 1e-300), 1).min(axis=1)
        reaches = np.maximum(reaches, 0) * random.random(count) ** (1 / (at_most - 1))
        extras[is_over] = (middles + reaches[:, None] * lines)[is_over]
    return np.asarray(lows + extras)


def face_count(lows: Floats, at_most: int) -> int:
    """Count the ways to choose `at_most` of a mixture's components.

    A component whose lower limit is above 0 is always chosen.
    """
    always = int(np.count_nonzero(lows))
    return math.comb(len(lows) - always, at_most - always)


def absent_sets(
    matrix: Floats, bounds: Floats, lows: Floats, highs: Floats, parts: list[int], at_most: int
) -> list[tuple[int, ...]]:
    """List the sets of mixture components that a run may leave out, to keep only `at_most`.

    `parts` has the components' positions, and each set defines a face of the simplex. If there are
    more than MOST_FACES, return only some on which matrix·settings ≤ bounds can hold. Each is found
    by a mixed-integer program with random costs for the components.
    """
    optional, lacking = [at for at in parts if lows[at] == 0], len(parts) - at_most
    if face_count(lows[parts], at_most) <= MOST_FACES:
        return list(combinations(optional, lacking))
    from scipy.optimize import Bounds, LinearConstraint, milp  # slow to load

    # The variables are the settings as shares of their ranges, and a 1 for each absent component.
    count, flags = len(lows), np.eye(len(optional))
    is_flag = np.arange(count + len(optional)) >= count
    scaled = np.pad(matrix * (highs - lows), ((0, 0), (0, len(optional))))
    limits = [
        LinearConstraint(scaled, ub=bounds - matrix @ lows),
        LinearConstraint(np.hstack([np.eye(count)[optional], flags]), ub=1),
        LinearConstraint(1.0 * is_flag, lacking, lacking),
    ]
    random, found = np.random.default_rng(0), set()
    for _ in range(_SEARCHED_FACES):
        answer = milp(
            random.random(len(is_flag)) * is_flag,
            integrality=is_flag.astype(int),
            bounds=Bounds(0.0, 1.0),
            constraints=limits,
            options={"node_limit": _MOST_NODES},
        )
        if answer.x is None:
            break
        found.add(tuple(np.array(optional)[answer.x[count:] > 0.5].tolist()))
    return sorted(found)
