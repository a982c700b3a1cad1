"""Builds the pool for assigning treatments to subjects whose covariates are known."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from solvers.errors import InvalidProblem, ProblemTooLarge
from solvers.quoting import listed, quoted
from solvers.requests.design_spec import MAX_SUBJECTS, DesignGoalSpec
from solvers.requests.pools import modelled_columns, pool_of
from solvers.requests.regions import means_of, read_factors, read_model, read_region
from solvers.sizes import check_size
from solvers.space.candidates import Points
from solvers.space.factors import Factor
from solvers.space.formulas import FormulaParts, is_named, names_in, spelt
from solvers.space.lattice import lattice
from solvers.space.pool import Pool, Subjects
from solvers.tables.dataset import Dataset
from solvers.tables.frames import cells_of_records
from solvers.tables.headings import REWARD, SUBJECT, VARIANCE, loose
from solvers.tables.pools import read_candidate_table
from solvers.tables.table import Table

MAX_TREATMENTS = 2000
_LEVELS_OF_A_RANGE = 21


def subjects_pool(spec: DesignGoalSpec) -> Pool:
    """Return a pool with an arm for every pair of a subject and a treatment."""
    assigned = list(spec.factors or ())
    dataset = _read_table(spec, assigned)
    labelled = [name for name in spec.categories or () if name in assigned]
    region = read_region(spec.model_copy(update={"categories": labelled}))
    assert region is not None
    if (grid := lattice(region, MAX_TREATMENTS, _LEVELS_OF_A_RANGE)) is None:
        raise ProblemTooLarge(
            f"factors: with subjects, they may have at most {MAX_TREATMENTS:,} combinations."
        )
    if len(grid.values) < 2:
        raise InvalidProblem("factors: fewer than two of their combinations are left to assign.")
    covariates = read_factors(dataset)
    named = {name for names in modelled_columns(spec).values() for name in names}
    kept = [at for at, f in enumerate(covariates.factors) if f.name in named or not means_of(spec)]
    own = [covariates.factors[at] for at in kept]
    spec = spec.model_copy(update={"model": _formula(spec, region.factors, own)})
    model, choices = read_model(spec, [*region.factors, *own]), len(grid.values)
    check_size(len(dataset) * choices, model.width, "subjects", model.guess_count)
    known = np.repeat(covariates.values(slice(None))[:, kept], choices, axis=0)
    values = np.hstack([np.tile(grid.values, (len(dataset), 1)), known])
    used = {model.factors[at].name for at in model.used}
    notes = list(dataset.notes)
    if unused := [factor.name for factor in covariates.factors if factor.name not in used]:
        notes.append(f"The model leaves out {listed(unused)}, so these are not balanced.")
    if region.continuous:
        notes.append(f"The treatments are chosen from {grid.description}.")
    return replace(
        pool_of(Points(model.factors, values), model),
        subjects=Subjects(_names(dataset), choices, len(region.factors)),
        read_as=dataset.read_as,
        units=dataset.units,
        notes=notes,
    )


def _read_table(spec: DesignGoalSpec, assigned: Sequence[str]) -> Dataset:
    given = spec.subjects
    assert given is not None
    cells = cells_of_records(given, "subjects") if isinstance(given, list) else given
    table = Table(cells, "subjects", True, spec.decimal)
    if len(table) > MAX_SUBJECTS:
        raise ProblemTooLarge(f"subjects: there may be at most {MAX_SUBJECTS:,}.")
    stated = {
        field: [name for name in getattr(spec, field) or () if name not in assigned]
        for field in ("numbers", "categories")
    }
    stated["ignore"] = spec.ignore or []
    for name in assigned:
        if loose(name) == SUBJECT:
            raise InvalidProblem(f"factors: {quoted(name)} is the subjects' heading; rename it.")
        if table.find(name) is not None and name not in stated["ignore"]:
            raise InvalidProblem(
                f"subjects: they have a column {quoted(name)}, which is also a factor to be "
                "assigned; rename one, or ignore the column."
            )
    if table.find(SUBJECT) is not None:
        stated["names"] = [SUBJECT]
    return read_candidate_table(table, stated, spec.names, [REWARD, VARIANCE])


def _names(dataset: Dataset) -> list[str]:
    """Return each subject's name, or else its place in the table, from 1."""
    if (names := dataset.one("names")) is not None:
        return list(map(str, names.levels or ()))
    return [str(place + 1) for place in range(len(dataset))]


def _formula(
    spec: DesignGoalSpec, assigned: Sequence[Factor], covariates: Sequence[Factor]
) -> str | None:
    """Return the model's formula with the covariates added, unless it already names one.

    A named model, such as `quadratic`, applies to the treatments alone.
    """
    if means_of(spec):
        return None
    text, names = spec.model or "linear", [spelt(factor.name) for factor in assigned]
    fixed = FormulaParts.of(text).fixed
    if is_named(text):
        sums = " + ".join(names)
        forms = {"linear": sums, "interactions": f"({sums})^2"}
        fixed = forms.get(fixed.lower(), f"quadratic({', '.join(names)})")
    elif (named := names_in(text)) is None or any(factor.name in named for factor in covariates):
        return text
    return " + ".join([fixed, *(spelt(factor.name) for factor in covariates)])
