"""Reads a request's or a table's factors, the region they may be set in, and the model on them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from solvers.errors import InvalidProblem
from solvers.quoting import quoted
from solvers.requests.design_spec import DesignGoalSpec
from solvers.requests.guesses import check_guess_count, parameter_names, read_guesses
from solvers.requests.parts import MAX_LEVELS, Categories, LevelList, Mean, Range
from solvers.requests.pool_spec import PoolSpec
from solvers.sizes import MAX_NAME, MAX_RANK, check_size
from solvers.space.candidates import CandidateList
from solvers.space.factors import Factor
from solvers.space.guess_table import GuessTable
from solvers.space.model_matrix import Model
from solvers.space.nonlinear import GeneralisedModel, Link, NonlinearModel
from solvers.space.region import Inequality, Region
from solvers.tables.dataset import Column, Dataset
from solvers.tables.headings import REWARD, VARIANCE, loose


def read_region(spec: PoolSpec) -> Region | None:
    """Return the factors and their allowed settings, or None if the pool is arms or candidates."""
    if spec.arms is not None or spec.candidates is not None:
        return None
    stated: dict[str, LevelList | Range | Categories] = dict(spec.factors or {})
    if mixture := spec.mixture:
        spelt = {loose(name): name for name in mixture.components if name not in stated}
        for name in stated:
            if name not in mixture.components and loose(name) in spelt:
                raise InvalidProblem(
                    f"factors: {quoted(name)} is {quoted(spelt[loose(name)])} in the mixture; "
                    "spell them alike."
                )
        whole = Range(low=0.0, high=mixture.total)
        if not stated.keys() >= set(mixture.components):
            stated = dict.fromkeys(mixture.components, whole) | stated
    if not stated:
        return None
    for name in spec.categories or ():
        if name not in stated:
            raise InvalidProblem(f"categories: {quoted(name)} is not one of the factors.")
    factors = [
        _factor(name, levels, name in (spec.categories or ())) for name, levels in stated.items()
    ]
    return region_of(spec, factors)


def region_of(spec: PoolSpec, factors: Sequence[Factor]) -> Region:
    """Return the region of these factors under the request's limits, exclusions and mixture."""
    total, at_most = (spec.mixture.total, spec.mixture.at_most) if spec.mixture else (1.0, None)
    parts = components(spec, factors)
    return Region(factors, inequalities(spec), spec.exclude or (), parts, total, at_most)


def inequalities(spec: PoolSpec) -> list[Inequality]:
    """Return the request's linear limits on the factors' settings (`region`)."""
    return [Inequality(limit.coefficients, limit.min, limit.max) for limit in spec.region or ()]


def components(spec: PoolSpec, factors: Sequence[Factor]) -> list[int]:
    """Return the positions of the mixture's components among the factors, after checking them."""
    names = [factor.name for factor in factors]
    wanted = spec.mixture.components if spec.mixture else []
    for name in wanted:
        factor = factors[names.index(name)] if name in names else None
        if factor is not None and factor.is_log:
            raise InvalidProblem(
                f"factors.{name}.scale: a mixture's components add up in their own units, so none "
                "can be on a log scale."
            )
        if factor is None or not factor.is_numeric or factor.level_values.min() < 0:
            raise InvalidProblem(f"mixture: {quoted(name)} must be a factor of amounts from 0 up.")
        if wanted.count(name) > 1:
            raise InvalidProblem(f"mixture: {quoted(name)} is listed twice.")
    return sorted(map(names.index, wanted))


def read_model(
    spec: PoolSpec, factors: Sequence[Factor], level_counts: Sequence[int] | None = None
) -> Model:
    """Return the request's model on these factors: linear, generalised linear or nonlinear.

    `level_counts` overrides each factor's number of levels, which limits its powers.
    """
    if means := means_of(spec):
        return NonlinearModel(_with_guesses(spec, means), factors, spec.family)
    text = "linear" if spec.model is None else spec.model
    model = Model(text, factors, level_counts, components(spec, factors))
    if spec.family == "gaussian":
        return model
    guesses = read_guesses(spec, spec.parameters, model.names, is_mean=False)
    return GeneralisedModel(model, Link(spec.family, guesses))


def means_of(spec: PoolSpec) -> list[Mean]:
    """Return the request's nonlinear curves: its `means`, its one `mean`, or none."""
    if spec.mean is not None:
        return [Mean(mean=spec.mean, parameters=spec.parameters or {})]
    return (spec.means or []) if isinstance(spec, DesignGoalSpec) else []


def _with_guesses(spec: PoolSpec, means: Sequence[Mean]) -> list[tuple[str, GuessTable]]:
    tables, total = list[GuessTable](), sum(each.weight for each in means)
    for each in means:
        names = parameter_names(each.mean, each.parameters)
        table = read_guesses(spec, each.parameters, names, is_mean=True)
        tables.append(replace(table, weights=table.weights * each.weight / total))
        check_guess_count(sum(len(table.values) for table in tables))
    return [(each.mean, table) for each, table in zip(means, tables, strict=True)]


def _factor(name: str, levels: LevelList | Range | Categories, is_labelled: bool) -> Factor:
    check_factor_name(name, "factors")
    if isinstance(levels, Categories):
        return Factor(name, tuple(levels.categories), is_labelled=True)
    if not isinstance(levels, Range):
        return Factor(name, tuple(levels), is_labelled)
    is_log = levels.scale == "log"
    if is_log and is_labelled:
        raise InvalidProblem(f"categories: {quoted(name)} is on a log scale, and labels have none.")
    spaced = Factor.geometric if is_log else Factor.spanning
    factor = spaced(name, levels.low, levels.high, levels.levels or 2)
    if levels.step is not None:
        if not 1 <= (levels.high - levels.low) / levels.step * (1 + 1e-12) < MAX_LEVELS + 1:
            raise InvalidProblem(
                f"factors.{name}.step: the range must hold from 1 to {MAX_LEVELS:,} steps."
            )
        factor = replace(Factor.stepping(name, levels.low, levels.high, levels.step), is_log=is_log)
    elif levels.levels is None:
        if is_labelled:
            raise InvalidProblem(f"categories: {quoted(name)} is a range; list its levels.")
        return replace(factor, is_continuous=True, is_range=True)
    return replace(factor, is_labelled=is_labelled, is_range=not (is_labelled or factor.is_stepped))


def check_factor_name(name: str, field: str) -> None:
    """Refuse a factor name that is empty, too long, or reserved for a column of the run sheet."""
    if loose(name) in (REWARD, VARIANCE, "") or len(name) > MAX_NAME:
        raise InvalidProblem(
            f"{field}: {quoted(name[:80])} cannot head a column of the run sheet; rename it."
        )


def read_factors(dataset: Dataset) -> CandidateList:
    """Read a table as candidate runs, with a factor for each numeric or categorical column."""
    columns, field = dataset.all("number", "category"), dataset.places.field
    if not columns:
        raise InvalidProblem(f"{field}: no column varies, so there are no factors.")
    check_size(len(dataset), len(columns), field)
    factors = [_factor_of_column(column, field) for column in columns]
    return CandidateList(factors, np.array([column.values for column in columns]).T)


def _factor_of_column(column: Column, field: str) -> Factor:
    check_factor_name(column.name, field)
    if column.levels is None:
        return Factor.covering(column.name, column.values)
    if len(column.levels) > MAX_RANK:
        raise InvalidProblem(
            f"{field}: the column {quoted(column.name)} has {len(column.levels):,} categories, and "
            f"a model at most {MAX_RANK:,}; name the others in a formula."
        )
    return Factor(column.name, tuple(column.levels), is_labelled=True)
