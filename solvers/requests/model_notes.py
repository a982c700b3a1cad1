"""Warnings about a model that may not be the one that was meant."""

import re

import numpy as np

from solvers.numerics.intercept import has_intercept
from solvers.quoting import listed, quoted
from solvers.space.formulas import FormulaParts
from solvers.space.pool import Pool

_NO_INTERCEPT = (
    "The arms have no intercept, so the response is taken to be 0 where all their numbers are. If "
    "it is not, add one (`intercept=true`), or give a table with a model. If it is, say so "
    "(`intercept=false`)."
)


def model_notes(pool: Pool, intercept: bool | None) -> list[str]:
    """Return warnings that the model may not be the intended one, as when it has no intercept."""
    if pool.factorial is None:
        is_meant = intercept is not None or pool.vectors.ndim > 2
        return [] if is_meant or has_intercept(pool.vectors) else [_NO_INTERCEPT]
    model = pool.factorial.model
    notes = [
        f"The model lacks a lower term of {quoted(factor.name)}, so it matters that this is "
        f"counted from its middle, {factor.level(factor.middle):g}, and not from "
        f"{factor.level(0):g}."
        for factor in model.origins_that_matter()
    ]
    if FormulaParts.of(model.text).fixed.lower() == "quadratic":
        powers = zip(model.factors, np.max(model.terms, axis=0), strict=True)
        if flat := [
            factor.name
            for factor, power in powers
            if factor.is_numeric
            and power == 1
            and model.factors.index(factor) not in model.components
        ]:
            notes.append(
                f"With under three levels, there is no curvature for: {listed(flat)}. For that, "
                "run a third, or give a range."
            )
    return notes + [
        f"The levels of {quoted(factor.name)} are text, so it is a category; for a quantity, write "
        "them with no unit."
        for factor in model.factors
        if not factor.is_labelled and all(map(_has_unit, factor.levels))
    ]


def _has_unit(level: object) -> bool:
    return isinstance(level, str) and bool(re.fullmatch(r"[-+$€£]?[\d.,]+ ?[^\d\s.,]{1,4}", level))
