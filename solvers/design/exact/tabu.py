"""Runs the compiled tabu search in short bursts, so that it can be stopped between them.

The limit on work counts operations rather than time, so the same request gives the same design.
"""

from dataclasses import dataclass

import numpy as np

from solvers.design.exact.layout import EVALUATIONS, STEPS, RunOptions, SearchGoal, Tables
from solvers.numerics.arrays import Floats, Ints
from solvers.stopping import ShouldStop

_CALL = 150.0  # of work, for setting out the tables
_SLICE = 50_000.0  # of work, after which `should_stop` is asked


@dataclass
class Allowance:
    """The work that a search may still do, counted and not timed so that results repeat."""

    work: float  # in about a microsecond each
    should_stop: ShouldStop

    def is_spent(self) -> bool:
        return self.work <= 0 or self.should_stop()


def step_work(options: RunOptions, goal: SearchGoal) -> float:
    """Estimate how many microseconds one step of the compiled tabu search takes."""
    runs, terms = len(goal.is_free), len(goal.base)
    listed, moves, depth = options.rows.shape[2], len(options.moves), len(options.terms)
    cells = runs * (listed + moves) * (1 + 0.3 * len(goal.limits))
    sums = runs * moves * depth + moves * (depth * min(depth, 30) + options.rules[..., :1].size)
    sums += terms * (listed * (2 + min(len(options.rows), runs)) + 3 * terms + 1.5 * runs)
    work = float(1 + 0.06 * runs + 1.2e-3 * cells + 4e-4 * sums)
    return 1.9 * work if goal.loadings.size else work


def shakes_at(start: int) -> int:
    """Return how many fruitless random perturbations in a row to allow on restart number `start`.

    The number grows from 1 to 12, since an easy problem is settled by its first few starts.
    """
    return min(max(2 * start - 2, 1), 12)


def run_tabu_search(
    options: RunOptions,
    goal: SearchGoal,
    start: Ints,
    allowance: Allowance,
    random: np.random.Generator,
    shakes: int,
    swaps: bool = False,
) -> Ints:
    """Run the compiled tabu search from the design `start`, and return the best settings found.

    It ends after `shakes` random perturbations in a row have found nothing better, or when the
    `allowance` of work runs out. With `shakes` of 0 it is plain hill climbing. `swaps` lets runs
    change blocks.
    """
    from solvers.design.exact.search_kernel import SearchLimits, search

    runs, terms, step = len(start), len(goal.base), step_work(options, goal)
    evaluation = (1 + 2.5e-4 * terms**2 * (runs + terms) + 0.01 * runs * terms) / step
    patience = min(40 + 2 * runs, 130 if swaps else 400) if shakes else 0
    tables = Tables.of(options, goal, start, int(random.integers(2**62)))
    done, best = 0.0, -np.inf
    while True:
        # At least enough for one descent, if only for the sake of a design that is not singular.
        steps = done + max(min(allowance.work, _SLICE) / step, 30 + 2 * runs + 3 * evaluation)
        effort = SearchLimits(patience, shakes, steps, evaluation, 1.0, swaps)
        score, idle = search(options, goal, tables, effort)
        before, done = done, float(tables.state[STEPS] + evaluation * tables.state[EVALUATIONS])
        allowance.work -= _CALL + step * (done - before)
        # A slice that ends before its first shake, and has gained nothing, counts as one.
        shakes, best = shakes - max(idle, int(score <= best + 1e-9)), score
        if done < steps or allowance.is_spent() or shakes < 0:
            return tables.settings


def gains_of_moves(
    options: RunOptions, goal: SearchGoal, settings: Ints, strictness: float
) -> Floats:
    """Return the factor by which each candidate change to each run would improve the criterion.

    The result has a row for each run. The criterion is a determinant, or one over a sum of
    variances. A forbidden change gets less than −10²⁹⁹, and one that breaks constraints is
    penalised by `strictness` times the violation.
    """
    from solvers.design.exact.search_kernel import SearchLimits, search

    tables = Tables.of(options, goal, settings, 0)
    tables = tables._replace(gains=np.zeros_like(tables.tabu))
    search(options, goal, tables, SearchLimits(0, 0, 0.0, 0.0, strictness, False))
    return tables.gains
