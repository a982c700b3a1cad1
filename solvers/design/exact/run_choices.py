"""Describe the settings that a run may take, as a grid or as lists, for the compiled search."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from solvers.design.exact.layout import RunOptions
from solvers.design.exact.objective import Objective
from solvers.numerics.arrays import Flags, Floats, Ints
from solvers.space.factors import Values
from solvers.space.model_matrix import Model
from solvers.space.moves import MOST_OTHER_LEVELS, Moves, has_many_levels
from solvers.space.region import Region


@dataclass(frozen=True)
class RunChoices:
    """The settings that runs may take in one search, coded as levels, and where they start."""

    options: RunOptions
    start: Ints  # the runs, as levels
    values: Callable[[Ints], Values]  # turns levels back into settings
    swaps: bool  # whether two runs may trade all their settings
    limits: Floats = field(default_factory=lambda: np.zeros((0, 2)))  # as in `SearchGoal`


class CoordinateGrid:
    """A grid of levels for coordinate exchange, in which each step changes one factor of one run.

    Each factor has a short list of levels, independent of the other factors. Rating a change needs
    only the model terms that contain its factor.
    """

    def __init__(self, model: Model, region: Region, is_hard: Flags, stops: int, fixed: Values):
        """Build the grid, with at most `stops` levels for a continuous or many-levelled factor.

        The settings of the `fixed` runs are added too, though no other run can be moved to them.
        """
        spread = region.snapped(np.linspace(region.lows, region.highs, stops), range(len(is_hard)))
        levels = [
            np.unique(spread[:, at]) if has_many_levels(factor) else factor.level_values
            for at, factor in enumerate(region.factors)
        ]
        every = [np.append(own, np.setdiff1d(fixed[:, at], own)) for at, own in enumerate(levels)]
        self._table = np.column_stack([np.resize(own, max(map(len, every))) for own in every])
        factors, parts = model.products(self._table)
        terms = [np.flatnonzero((factors == at).any(axis=0)) for at in range(len(levels))]
        moves = [
            (at, step, len(terms[at]))
            for at in np.flatnonzero(~is_hard).tolist()
            for step in range(1, min(len(levels[at]), MOST_OTHER_LEVELS + 1))
        ]
        depth = max((count for *_, count in moves), default=0)
        of_moves = np.zeros((depth, len(moves)), dtype=np.int64)
        for column, (at, _, count) in enumerate(moves):
            of_moves[:count, column] = terms[at]
        self._options = RunOptions(
            levels=np.array([len(own) for own in levels]),
            is_hard=is_hard,
            factors=np.ascontiguousarray(np.maximum(factors, 0), dtype=np.int64),
            parts=np.ascontiguousarray(parts),
            moves=np.array(moves, dtype=np.int64).reshape(-1, 3),
            terms=of_moves,
            rules=region.rules(self._table),
        )

    @staticmethod
    def suits(model: Model, region: Region) -> bool:
        """Whether coordinate exchange on a coarse grid suits this model and region.

        The model must be a polynomial. The region must have no mixture, and no inequality on a
        continuous or many-levelled factor, since a grid would miss its slanting edge.
        """
        is_slanted = any(has_many_levels(region.factors[at]) for at in region.coupled)
        return model.is_polynomial and not (is_slanted or region.components)

    def choices(self, design: Values, is_active: Flags) -> RunChoices:
        """Set up a search of the design's active runs, each starting at its nearest grid point."""
        table, options, runs = self._table, self._options, design[is_active]
        start = np.abs(runs[:, None] - table).argmin(axis=1)
        each = np.arange(table.shape[1])
        return RunChoices(
            options, start, lambda levels: table[levels, each], not options.is_hard.any()
        )


def on_list(
    objective: Objective,
    listed: Values,
    runs: Values,
    is_hard: Flags,
    allows: Callable[[Values], Flags],
) -> RunChoices:
    """Set up a point exchange in which a run may take any `listed` setting, or another run's.

    Every setting of the hard-to-change factors is paired with every setting of the others, where
    the region `allows` that.
    """
    both = np.vstack([runs, listed])
    hard, hard_levels = np.unique(both * is_hard, axis=0, return_inverse=True)
    easy, easy_levels = np.unique(both * ~is_hard, axis=0, return_inverse=True)
    pairs = hard[:, None] + easy
    options = objective.listing(pairs, len(runs) * allows(pairs))
    start = np.column_stack([hard_levels, easy_levels])[: len(runs)]
    return RunChoices(options, start, lambda levels: pairs[tuple(levels.T)], not is_hard.any())


def nearby(objective: Objective, moves: Moves, runs: Values, reach: float | None) -> RunChoices:
    """Set up a local search in which each run may stay as it is or change to a nearby setting.

    `reach` is the step, as a share of a factor's range. None tries points across the whole range.
    """
    moved, is_allowed = moves.of(runs, reach)
    lists = np.concatenate([runs[:, None], moved], axis=1)
    is_allowed = np.column_stack([np.ones(len(runs), dtype=bool), is_allowed])
    options = objective.listing(lists, is_allowed)
    options.levels[0] = 1  # no run takes another's list
    start = np.column_stack([np.arange(len(runs)), np.zeros(len(runs), dtype=np.int64)])
    return RunChoices(options, start, lambda levels: lists[tuple(levels.T)], swaps=False)
