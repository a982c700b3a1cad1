"""Refuses runs that cannot have been made: stray settings, wrong blends, impossible counts."""

from collections.abc import Callable

import numpy as np

from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Floats
from solvers.space.pool import Pool
from solvers.space.runs import Runs

# A setting may stray from its factor's range by half that range. More is a typing mistake.
_FURTHEST_CODE = 2
_WEIGHING_ERROR = 0.05  # of a blend


def refuse_far_settings(runs: Runs, pool: Pool) -> None:
    """Refuse a run whose setting is far outside its factor's range, as a likely typing error."""
    if pool.factorial is None or runs.settings is None:
        return
    for factor, values in zip(pool.factors, runs.settings.T, strict=True):
        if factor.is_numeric and (far := np.abs(factor.coded(values)) > _FURTHEST_CODE).any():
            run = int(far.argmax())
            raise InvalidProblem(
                f"{runs.place(run)}: {factor.name} is {factor.level(values[run]):g}, far outside "
                f"its levels of {min(factor.levels)} to {max(factor.levels)}."
            )


def refuse_other_totals(runs: Runs, pool: Pool, total: float) -> None:
    """Refuse a run whose mixture components miss the total by more than 5%."""
    if runs.settings is not None:
        sums = runs.settings[:, list(pool.need_factors("mixture").model.components)].sum(axis=1)
        if (is_off := np.abs(sums / total - 1) > _WEIGHING_ERROR).any():
            run = int(is_off.argmax())
            raise InvalidProblem(
                f"{runs.place(run)}: the components add up to {sums[run]:g}, but the mixture's "
                f"total is {total:g}."
            )


def check_counts(
    name: str, counts: Floats, trials: Floats | None, place: Callable[[int], str]
) -> None:
    """Refuse counts that are negative, fractional, or greater than their number of trials."""
    is_wrong = (counts < 0) | (counts % 1 > 0) | (counts > (np.inf if trials is None else trials))
    if is_wrong.any():
        run = int(is_wrong.argmax())
        wanted = "a whole number from 0 up"
        if trials is not None:
            wanted = f"the successes in its {trials[run]:g} trials"
            wanted = "0 or 1, unless you give trials" if (trials == 1).all() else wanted
        raise InvalidProblem(f"{place(run)}: {name} is {counts[run]:g}, but must be {wanted}.")
