"""Reads a request's guesses at a model's parameters into a table of weighted points.

A prior is integrated by a Gauss rule in up to four parameters, and by Sobol points beyond. For the
worst case, the points are an even grid, or Sobol points and the ranges' corners.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np
import scipy

from solvers.errors import InvalidProblem, ProblemTooLarge
from solvers.numerics.arrays import Floats
from solvers.quoting import listed, quoted
from solvers.requests.design_spec import DesignGoalSpec
from solvers.requests.parts import WEIGHT, Parameters, Prior
from solvers.requests.pool_spec import MAX_PARAMETERS, PoolSpec
from solvers.sizes import MAX_GUESSES
from solvers.space.expressions import factors_in
from solvers.space.guess_table import GuessTable

_NODES = (1, 32, 16, 6, 4)  # per parameter, by the number of uncertain parameters
_EVEN_NODES = (1, 33, 13, 6, 4)
_MOST_NORMAL_NODES = 7  # the outermost are 3.75 standard deviations from the mean
_SOBOL_POINTS = 256
_MOST_CORNERED = 9  # parameters


def parameter_names(mean: str, parameters: Parameters | None) -> list[str]:
    """Return the names of a nonlinear mean's parameters, in the order of the first guess."""
    first = parameters[0] if isinstance(parameters, list) and parameters else parameters
    if not isinstance(first, dict) or not 0 < len(first) <= MAX_PARAMETERS + 1:
        raise InvalidProblem(
            f"parameters: a mean needs guesses for 1 to {MAX_PARAMETERS} of them, by name."
        )
    has_weights = isinstance(parameters, list) and WEIGHT not in factors_in(mean, ())
    return [name for name in first if not (has_weights and name == WEIGHT)]


def read_guesses(
    spec: PoolSpec, parameters: Parameters | None, names: Sequence[str], is_mean: bool
) -> GuessTable:
    """Turn `parameters` into a table of weighted parameter values, with priors as quadrature nodes.

    For an analysis, which needs only a starting point, the table has just their weighted mean. A
    coefficient with no guess is 0; but with `is_mean`, `names` are the parameters of a nonlinear
    curve, and all must be given.
    """
    guesses = _by_name(parameters, names)
    is_worst = isinstance(spec, DesignGoalSpec) and spec.robust == "worst"
    parts, count = [], 0
    for number, guess in enumerate(guesses):
        field = f"parameters[{number}]" if isinstance(parameters, list) else "parameters"
        own, weight = dict(guess), 1.0
        if isinstance(parameters, list) and WEIGHT not in names:
            stated = own.pop(WEIGHT, 1.0)
            if isinstance(stated, Prior) or stated <= 0:
                raise InvalidProblem(f"{field}.weight: it must be a number above 0.")
            weight = stated
        _check_names(own, names, field, is_mean)
        values, weights = _points([own.get(name, 0.0) for name in names], is_worst, field)
        parts.append((values, weight * weights))
        check_guess_count(count := count + len(values))
    values, weights = map(np.concatenate, zip(*parts, strict=True))
    weights = np.maximum(weights / weights.sum(), 1e-100)
    if isinstance(spec, DesignGoalSpec):
        return GuessTable(list(names), values, weights)
    return GuessTable(list(names), (weights @ values)[None], np.ones(1))


def check_guess_count(count: int) -> None:
    """Refuse more parameter guesses than the limit."""
    if count > MAX_GUESSES:
        raise ProblemTooLarge(
            f"parameters: the guesses and their priors make over {MAX_GUESSES:,} points; give "
            "fewer, or fewer priors."
        )


def _by_name(
    parameters: Parameters | None, names: Sequence[str]
) -> list[Mapping[str, float | Prior]]:
    if not isinstance(parameters, list):
        return [parameters or {}]
    guesses: list[Mapping[str, float | Prior]] = []
    for guess in parameters if isinstance(parameters[0], dict | list) else [parameters]:
        if isinstance(guess, list) and len(guess) != len(names):
            raise InvalidProblem(
                f"parameters: a guess has {len(guess)} numbers for {len(names)} columns "
                f"({listed(names)})."
            )
        guesses.append(dict(zip(names, guess, strict=True)) if isinstance(guess, list) else guess)
    return guesses


def _check_names(
    guess: Mapping[str, object], names: Sequence[str], field: str, is_mean: bool
) -> None:
    known = set(names)
    if unknown := [name for name in guess if name not in known]:
        kind = "first guess's parameters" if is_mean else "columns"
        raise InvalidProblem(
            f"{field}: {quoted(unknown[0])} is not one of the {kind} ({listed(names)})."
        )
    if is_mean and (missing := [name for name in names if name not in guess]):
        raise InvalidProblem(f"{field}: it has no value for {quoted(missing[0])}.")


def _points(guess: Sequence[float | Prior], is_worst: bool, field: str) -> tuple[Floats, Floats]:
    """Expand one parameter guess into a grid or sample of values, and return it with its weights.

    Parameters that have a prior vary from row to row, and those given as numbers stay fixed.
    """
    priors = {at: value for at, value in enumerate(guess) if isinstance(value, Prior)}
    is_normal = np.array([prior.sd is not None for prior in priors.values()], dtype=bool)
    if is_worst and is_normal.any():
        raise InvalidProblem(f"{field}: robust worst needs low and high, as an sd has no worst.")
    rule = _product_rule if len(priors) < len(_NODES) else _sampled_rule
    standard, weights = rule(is_normal.tolist(), is_worst)
    values = np.tile([0.0 if isinstance(own, Prior) else own for own in guess], (len(weights), 1))
    for column, (at, prior) in zip(standard.T, priors.items(), strict=True):
        values[:, at] = _in_own_units(prior, column)
    return values, weights / weights.sum()


def _product_rule(is_normal: list[bool], is_worst: bool) -> tuple[Floats, Floats]:
    """Return a product quadrature rule's nodes and weights.

    Nodes run from −1 to 1 for a range, and are in standard deviations for a normal prior.
    """
    count, rules = (_EVEN_NODES if is_worst else _NODES)[len(is_normal)], []
    for normal in is_normal:
        if is_worst:
            rule = np.linspace(-1, 1, count), np.r_[0.5, np.ones(count - 2), 0.5]
        elif normal:
            rule = np.polynomial.hermite_e.hermegauss(min(count, _MOST_NORMAL_NODES))
        else:
            rule = np.polynomial.legendre.leggauss(count)
        rules.append(rule)
    points, weights = (np.array(list(product(*(rule[at] for rule in rules)))) for at in (0, 1))
    return points, weights.prod(axis=1)


def _sampled_rule(is_normal: list[bool], is_worst: bool) -> tuple[Floats, Floats]:
    """Return Sobol nodes and weights, on the same scales as `_product_rule`."""
    shares = sobol_shares(len(is_normal), _SOBOL_POINTS)
    points = np.where(is_normal, scipy.special.ndtri(shares), 2 * shares - 1)
    if not is_worst:
        return points, np.ones(len(points))
    if len(is_normal) > _MOST_CORNERED:
        raise ProblemTooLarge(
            f"parameters: robust worst tries every corner, so at most {_MOST_CORNERED} may be "
            "ranges."
        )
    corners = np.array(list(product([-1.0, 1.0], repeat=len(is_normal))))
    # The corners are there for the worst case, and must not pull the median towards it.
    return np.vstack([points, corners]), np.r_[np.ones(len(points)), np.full(len(corners), 1e-6)]


def sobol_shares(dimensions: int, count: int) -> Floats:
    """Return `count` Sobol points in the unit cube, each at the middle of its stratum."""
    from scipy.stats import qmc  # slow to load

    drawn = qmc.Sobol(dimensions, rng=np.random.default_rng(0)).random(count)
    return np.asarray((np.floor(drawn * count) + 0.5) / count)


def _in_own_units(prior: Prior, standard: Floats) -> Floats:
    if prior.low is not None and prior.high is not None:
        share = (standard + 1) / 2
        if prior.scale == "log":
            return np.asarray(prior.low ** (1 - share) * prior.high**share)
        return prior.low * (1 - share) + prior.high * share
    assert prior.mean is not None and prior.sd is not None
    if prior.scale == "linear":
        return prior.mean + prior.sd * standard
    variance = 2 * math.log(math.hypot(prior.sd, prior.mean) / prior.mean)
    return np.asarray(prior.mean * np.exp(math.sqrt(variance) * standard - variance / 2))
