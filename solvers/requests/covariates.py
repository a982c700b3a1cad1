"""Finds the covariates in a table of results, and holds them fixed for predictions."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from solvers.numerics.arrays import distinct_rows
from solvers.quoting import listed
from solvers.requests.pools import pool_of
from solvers.space.candidates import Points
from solvers.space.factors import settings_of
from solvers.space.pool import Pool
from solvers.space.runs import Runs
from solvers.tables.headings import REWARD, RUN, SUBJECT, VARIANCE, loose
from solvers.tables.table import Table


def subjects_covariates(
    table: Table, responses: Sequence[str], taken: Collection[str]
) -> list[str]:
    """Return the covariates' headings, if the table is the run sheet of a design on subjects.

    Such a sheet has `run`, the assigned factors, `subject`, the covariates, and then the results.
    """
    run, subject = table.find(RUN), table.find(SUBJECT)
    results = [at for name in (*responses, REWARD) if (at := table.find(name)) is not None]
    if run != 0 or subject is None or subject < 2 or not results:
        return []
    if len(set(names := list(filter(None, table.texts(subject))))) < len(names):
        return []
    others = {VARIANCE, "", *map(loose, taken)}
    return [
        name for name in table.headings[subject + 1 : min(results)] if loose(name) not in others
    ]


def with_covariates_held(
    pool: Pool, runs: Runs, covariates: Collection[str]
) -> tuple[Pool, Runs, str]:
    """Return a pool of the treatments that were run, with the covariates held at typical values.

    Covariates cannot be set, so the best settings must not choose them. A number is held at its
    mean, and a category at its commonest level. The runs on that pool, and a note, are returned
    too.
    """
    model, names = pool.need_factors("covariates").model, set(map(loose, covariates))
    assert runs.settings is not None
    held = [at for at, f in enumerate(model.factors) if loose(f.name) in names]
    values = runs.settings.copy()
    for at in held:
        column = values[:, at]
        is_number = model.factors[at].is_numeric
        values[:, at] = column.mean() if is_number else np.bincount(column.astype(int)).argmax()
    offered = Points(model.factors, values[distinct_rows(values)[0]])
    (typical,) = settings_of([model.factors[at] for at in held], values[:1, held])
    shown = [
        f"{n} {own:.4g}" if isinstance(own, float) else f"{n} {own}" for n, own in typical.items()
    ]
    note = f"Predictions and the best settings are for a typical subject: {listed(shown)}."
    return pool_of(offered, model), replace(runs, arms=offered.find(runs.settings)), note
