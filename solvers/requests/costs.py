"""Reads a request's `costs` into the cost of one pull of each arm."""

from collections.abc import Mapping, Sequence

import numpy as np

from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Flags, Floats
from solvers.quoting import listed, quoted
from solvers.requests.design_spec import DesignGoalSpec
from solvers.space.factors import Factor, Values
from solvers.space.pool import Pool
from solvers.space.runs import Runs
from solvers.tables.headings import RUN
from solvers.tables.notation import TEXT, read_number


def read_costs(spec: DesignGoalSpec, pool: Pool) -> Floats | None:
    """Return the cost of one pull of each of the pool's arms, or None if no costs are given."""
    if (given := spec.costs) is None:
        return None
    if isinstance(given, list):
        costs = pool.per_arm(given, 1, "costs")
    elif pool.factorial is not None and _is_by_factor(given, pool):
        costs = _by_factor(given, pool.factors, pool.points(slice(None)))
    else:
        numbers = {name: cost for name, cost in given.items() if not isinstance(cost, dict)}
        if nested := [name for name in given if name not in numbers]:
            raise InvalidProblem(f"costs.{nested[0][:80]}: an arm's cost is one number.")
        costs = pool.per_arm(numbers, 1, "costs")
    if (is_wrong := ~(costs >= 0) | (costs > 1e30)).any():
        raise InvalidProblem(f"costs: {_costing(pool, costs, is_wrong)}, not from 0 to 1e30.")
    return costs


def costs_of_runs(spec: DesignGoalSpec, pool: Pool, runs: Runs) -> Floats:
    """Return the cost of each run. Costs by factor also cover settings outside the pool."""
    if isinstance(spec.costs, dict) and pool.factorial and _is_by_factor(spec.costs, pool):
        return _by_factor(spec.costs, pool.factors, runs.points(pool))
    if len(runs.elsewhere):
        place = runs.place(int(runs.elsewhere[0]))
        raise InvalidProblem(f"{place}: costs has none for settings outside the pool.")
    return np.asarray(read_costs(spec, pool))[runs.arms]


def _is_by_factor(given: Mapping[str, object], pool: Pool) -> bool:
    """Whether the keys of `costs` name factors, and not arms."""
    return any(
        name == RUN or name in pool.factor_names or pool.find(name) is None for name in given
    )


def refuse_free_runs(pool: Pool, costs: Floats) -> None:
    """Refuse an arm that costs nothing, since a limit on spending would not limit its pulls."""
    if (is_free := costs == 0).any():
        hint = f", as {quoted(RUN)} does" if pool.factorial else ""
        raise InvalidProblem(
            f"costs: {_costing(pool, costs, is_free)}, so there would be no end of such runs; give "
            f"every run some cost{hint}, or give a budget too."
        )


def _costing(pool: Pool, costs: Floats, marks: Flags) -> str:
    """Return a phrase for an error message, such as "a run at temp 150 costs 0".

    It describes the first arm for which `marks` is true.
    """
    arm = int(marks.argmax())
    (settings,) = pool.settings(np.array([arm]))
    place = listed([f"{name} {level}" for name, level in (settings or {}).items()])
    which = f"at {place}" if place else f"of arm {quoted(pool.name(arm))}"
    return f"a run {which} costs {costs[arm]:g}"


def _by_factor(
    given: Mapping[str, float | dict[str, float]], factors: Sequence[Factor], values: Values
) -> Floats:
    """Return each row's cost: a base cost, plus so much per unit or per level of each factor."""
    places, costs = {factor.name: at for at, factor in enumerate(factors)}, np.zeros(len(values))
    for name, cost in given.items():
        field = f"costs.{name[:80]}"
        if name not in places:
            if name != RUN or isinstance(cost, dict):
                raise InvalidProblem(
                    f"{field}: name a factor ({listed(list(places))}), or give {quoted(RUN)} the "
                    "one number that every run costs."
                )
            costs += cost
            continue
        factor, column = factors[places[name]], values[:, places[name]]
        if isinstance(cost, dict):
            for level, own in cost.items():
                costs += own * (column == _value(factor, level, field))
        elif factor.is_numeric:
            costs += cost * factor.in_units(column)
        else:
            raise InvalidProblem(f"{field}: it is a category, so give a cost for each level.")
    return costs


def _value(factor: Factor, level: str, field: str) -> float:
    """Return a factor's internal value for the level that a key of `costs` names.

    JSON keys are always text, so a numeric level is parsed first.
    """
    if factor.is_continuous:
        raise InvalidProblem(f"{field}: it is continuous, so give one cost for each unit of it.")
    number, kind = read_number(level)
    position = factor.position(number if factor.is_numeric and kind != TEXT else level, field)
    return float(factor.level_values[position])
