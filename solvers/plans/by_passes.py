"""The design method for a pool of vectors that is too large for memory, and is read in passes."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

import numpy as np

from solvers.design.checks import checked
from solvers.design.result import SolveProgress
from solvers.errors import InvalidProblem
from solvers.numerics.blocks import Block
from solvers.plans.plan import DesignRequest, OnPlan, Plan
from solvers.requests.runs import arms_named
from solvers.solve_in_passes import SolveInPasses
from solvers.stopping import ShouldStop

IN_PASSES = "a pool so large that it is read in passes"


def by_passes(request: DesignRequest, should_stop: ShouldStop, on_plan: OnPlan) -> Plan:
    """Find the optimal design on a pool too large for memory, by reading it several times.

    Each round solves on a shortlist of arms, and reports that design to the callback `on_plan`.
    """
    spec, large = request.spec, request.large
    assert large is not None
    for field, is_given in (("family", spec.family != "gaussian"), ("effect", spec.effect)):
        if is_given:
            raise InvalidProblem(f"{field}: it cannot be combined with {IN_PASSES}.")
    blocks, pinned = large.blocks, large.first_arms.take(np.arange(0))
    if spec.existing is not None:
        names = arms_named(spec.existing, "existing", spec)
        pinned = blocks.fold(partial(_named, names), Block.join)
    # So that a mistake in the options is refused before the long work.
    checked(request.on(large.pool_of(large.first_arms.join(pinned))).problem)
    distinct = -(-spec.size // spec.max_pulls) if spec.max_pulls else 1
    solve = SolveInPasses(
        blocks, lambda arms: request.on(large.pool_of(arms)).problem, pinned, distinct, should_stop
    )
    for number, found in enumerate(solve.rounds(), 1):
        task = request.on(large.pool_of(found.shortlist))
        note = f"The pool was read in {blocks.passes} passes, and the proof is over all of it."
        plan = replace(task, notes=[*task.notes, note]).solved(found.result, offered=len(blocks))
        on_plan(SolveProgress(number, found.result.efficiency or 0, True, plan.stopped))
    return plan


def _named(names: Collection[str], block: Block) -> Block:
    """Return the arms of a block that have these names, or these indices if arms are unnamed."""
    if block.names is not None:
        return block.take(np.flatnonzero([name in names for name in block.names]))
    indices = [int(name) for name in names if name.isdecimal() and len(name) < 19]
    return block.take(np.flatnonzero(np.isin(block.indices, indices)))
