"""Writes a plan as a spreadsheet, and records what a later analysis needs of it."""

from typing import Any

import numpy as np

from solvers.plans.plan import Plan
from solvers.requests.design_spec import DesignSpec
from solvers.space.pool import Pool
from solvers.space.run_sheet import check_sheet_size, describe_arms, write_run_sheet
from solvers.tables.sheet import Sheet, free_heading

MOST_RECORDED_NUMBERS = 500_000  # of a pool
_ABOUT_THIS_REQUEST = (
    *("header", "names", "decimal", "worksheet"),
    *("existing", "run_sheet", "prediction_variance", "ignore", "numbers", "prove"),
    "sensitivity",
)


def sheet_of(plan: Plan, with_earlier: bool = False) -> Sheet:
    """Return the run sheet, or the weights if the design has no size.

    `with_earlier` starts it with the existing runs, if those came with their responses.
    """
    result, variances = plan.result, plan.problem.variances
    if result.allocation is not None:
        check_sheet_size(result.allocation.total)
        return write_run_sheet(plan.pool, plan.runs, variances, plan.made if with_earlier else None)
    described = describe_arms(plan.pool, result.support, variances)
    weighted = zip(described.rows, result.weights.tolist(), strict=True)
    return Sheet(
        [*described.headings, free_heading("weight", described.headings)],
        [(*row, weight) for row, weight in weighted],
    )


def record_of(spec: DesignSpec, pool: Pool) -> tuple[dict[str, Any], Sheet | None]:
    """Return what a later analysis needs: the request's fields, and the pool as a table.

    The table is None for a grid, which the fields describe. It is None too for a pool too large to
    record, and then the fields that refer to its arms are dropped.
    """
    left_out = {"arms", "candidates", "subjects", *_ABOUT_THIS_REQUEST}
    if not isinstance(spec.targets, list | dict):
        left_out.add("targets")
    fields = spec.model_dump(exclude_unset=True, exclude=left_out)
    fields = {name: value for name, value in fields.items() if value is not None}
    if pool.vectors.ndim > 2 or (pool.factorial and not pool.factorial.candidates.is_table):
        return fields, None
    if pool.factorial:
        fields.pop("exclude", None)
        fields |= {} if spec.mean or spec.means else {"model": pool.factorial.model.text}
        factors = pool.factors
        fields["categories"] = [factor.name for factor in factors if not factor.is_numeric]
    if pool.indices is not None or pool.vectors.size // pool.guess_count > MOST_RECORDED_NUMBERS:
        return {
            n: v
            for n, v in fields.items()
            if n not in ("variances", "constraints", "costs", "spend")
        }, None
    return fields, describe_arms(pool, np.arange(len(pool)))
