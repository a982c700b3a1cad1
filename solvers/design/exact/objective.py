"""The objective function of a search over the settings of a design's runs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from solvers.design.exact.layout import NO_BLOCKS, RunOptions, SearchGoal
from solvers.numerics.arrays import Flags, Floats, Numbers
from solvers.space.blocks import Blocking
from solvers.space.factors import Values


@dataclass(frozen=True)
class Objective:
    """The function of a design's runs that a search maximises, allowing for blocks.

    It is log det M, or −p·log tr(KᵀM⁻¹K) for `loadings` K. M = base + XᵀV⁻¹X is the information
    matrix of p terms, for runs with the model matrix X and the covariance V.
    """

    rows: Callable[[Values], Floats]
    precisions: Callable[[Values], Floats] | None  # of runs in blocks, unless they are all 1
    blocking: Blocking | None
    base: Floats  # never singular
    loadings: Floats | None
    has_own_columns: bool = False  # whether `rows` are the model's, with no change of coordinates

    def scores(self, designs: Values) -> Floats:
        """Return the score of each of several designs, given as design × run × factor."""
        information = self._information(designs)
        if self.loadings is None:
            return np.asarray(np.linalg.slogdet(information)[1])
        traces = (np.linalg.solve(information, self.loadings) * self.loadings).sum(axis=(1, 2))
        return np.asarray(-len(self.base) * np.log(np.abs(traces)))

    def score(self, design: Values) -> float:
        return float(self.scores(design[None])[0])

    def goal(self, design: Values, is_active: Flags) -> SearchGoal:
        """Return the objective as arrays for the compiled search, with only the active runs free.

        The active runs must make up whole blocks. The others' information is held fixed.
        """
        base, blocking = self.base, self.blocking
        if not is_active.all():
            base = self._information(design[None], ~is_active)[0]
        if blocking is None:
            return SearchGoal.of(base, self.loadings, [int(is_active.sum())])
        ratio = np.inf if blocking.ratio is None else max(blocking.ratio, 1 / NO_BLOCKS)
        sizes = blocking.sizes[is_active[blocking.leaders]]
        return SearchGoal.of(base, self.loadings, sizes)._replace(prior=1 / ratio)

    def listing(self, lists: Values, most: Numbers, costs: Floats | None = None) -> RunOptions:
        """Turn lists of candidate settings into the model rows that the compiled search picks from.

        `lists` is hard setting × easy setting × factor, and `most` caps the runs of each candidate.
        """
        # A model may have no value where the region ends.
        is_open = np.asarray(most) > 0
        usable = np.where(is_open[..., None], lists, lists[is_open][0]).reshape(-1, lists.shape[-1])
        options = RunOptions.of_list(self.rows(usable).reshape(*most.shape, -1), most, costs=costs)
        if self.precisions is None:
            return options
        return options._replace(weights=np.array(self.precisions(usable).reshape(most.shape)))

    def _information(self, designs: Values, is_counted: Flags | None = None) -> Floats:
        runs, shape = designs.reshape(-1, designs.shape[-1]), designs.shape[:2]
        rows = self.rows(runs).reshape(*shape, -1)
        if self.blocking is not None:
            precisions = None if self.precisions is None else self.precisions(runs).reshape(shape)
            rows = self.blocking.whitened(rows, precisions)
        rows = rows if is_counted is None else rows[:, is_counted]
        return np.asarray(rows.swapaxes(-1, -2) @ rows + self.base)
