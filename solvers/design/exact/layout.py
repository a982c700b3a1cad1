"""The arrays that the compiled search works on.

A run's settings are a level for each factor. On a *grid*, its row is a product of its levels'
parts, and a move changes one factor: that is coordinate exchange. On a *list* there are two
factors, the hard setting and the easy one, whose rows are given, and a move takes any other easy
setting: that is point exchange. The arrays of the other kind are empty.
"""

from typing import NamedTuple

import numpy as np

from solvers.numerics.arrays import Flags, Floats, Ints, Numbers
from solvers.numerics.linalg import qr_triangle

NO_BLOCKS = 1e300  # the `SearchGoal.prior` under which blocks have no effect


class RunOptions(NamedTuple):
    """The settings that a run may take, as arrays for the compiled search: a list, or a grid.

    A *hard* factor is hard to change, and is set once for a whole plot. The others are *easy*.
    """

    levels: Ints  # by factor: how many of them a move may choose
    is_hard: Flags  # by factor: whether it is set once for a block
    # A list.
    rows: Floats = np.zeros((0, 0, 0))  # hard setting × term × easy setting
    weights: Floats = np.zeros((0, 0))  # one over the noise's variance; empty if all are 1
    most: Floats = np.zeros((0, 0))  # the cap on each setting's runs
    odds: Floats = np.zeros(0)  # of drawing each easy setting, summed up to it
    costs: Floats = np.zeros((0, 0, 0))  # what a run adds to each constraint's total
    # A grid.
    factors: Ints = np.zeros((0, 0), np.int64)  # degree × term: whose part it is
    parts: Floats = np.zeros((0, 0, 0))  # degree × term × level
    moves: Ints = np.zeros((0, 3), np.int64)  # a factor, its step in levels, and the terms it has
    terms: Ints = np.zeros((0, 0), np.int64)  # in each move's column, those terms
    rules: Floats = np.zeros((0, 0, 0))  # rule × factor × level: a run's sum must be at most 0

    @classmethod
    def of_list(
        cls, rows: Floats, most: Numbers, odds: Floats | None = None, costs: Floats | None = None
    ) -> "RunOptions":
        """Build the options for a point exchange, from the model rows of a list of candidate runs.

        `rows` is hard setting × easy setting × term, and `most` caps the runs of each candidate.
        """
        return cls(
            levels=np.array(most.shape),
            is_hard=np.array([True, False]),
            rows=_packed(rows.swapaxes(1, 2)),
            most=_packed(most),
            odds=np.cumsum(np.ones(most.shape[1]) if odds is None else odds),
            costs=_packed(np.zeros((0, *most.shape)) if costs is None else costs),
        )


class SearchGoal(NamedTuple):
    """The criterion, blocks and constraints of an exact design, as arrays for the compiled search.

    The score is log det M, or −p·log tr(KᵀM⁻¹K) for loadings K. M = base + XᵀV⁻¹X is the
    information matrix of p terms, for runs with the model matrix X and the covariance V.
    """

    base: Floats
    loadings: Floats  # K; with no columns for the determinant
    starts: Ints  # each block's first run, and then the number of runs
    is_free: Flags  # by run: whether its easy settings may change
    prior: float = NO_BLOCKS  # 1/η: what is known of a block's level, in runs
    limits: Floats = np.zeros((0, 2))  # the least and the most of each constraint's total
    least_ratio: float = 1e-7  # a move that shrinks det M this much is taken to make it 0
    least_change: float = 1e-13  # δᵀM⁻¹δ, below which a move is taken to change nothing

    @classmethod
    def of(cls, base: Floats, loadings: Floats | None, sizes: Ints | list[int]) -> "SearchGoal":
        """Build the search's objective for unconstrained runs in blocks of these sizes."""
        loadings = base[:, :0] if loadings is None else loadings
        loadings = qr_triangle(loadings.T).T if len(loadings.T) > len(base) else loadings
        starts = np.cumsum([0, *sizes])
        return cls(_packed(base), _packed(loadings), starts, np.ones(starts[-1], dtype=bool))


class Tables(NamedTuple):
    """The working arrays of the compiled search: the design, and cached terms to rate each change.

    In the fields' comments, a move is a candidate change to one run, δ is its effect on the run's
    model row, and u is that row minus its block's mean. Q is the inverse information matrix M⁻¹. A
    sum-of-variances criterion with loadings K adds a second Q, M⁻¹KKᵀM⁻¹, along the first axis.
    """

    settings: Ints  # run × factor
    rows: Floats
    centred: Floats  # u
    weights: Floats
    totals: Floats  # by block: the prior and its runs' weights
    spent: Floats  # by constraint
    matrices: Floats  # Q
    squares: Floats  # δᵀQδ, run × move
    crosses: Floats  # δᵀQu
    own: Floats  # uᵀQu
    changes: Floats  # on a grid, δ: move × its terms × run
    room: Floats  # above 0 if a move is allowed: on a grid by run, on a list by hard setting
    tabu: Floats  # the step from which a move is free again
    gains: Floats  # of one run at a time; or with a line for each run, of them all
    state: Floats  # see below
    random: Ints
    # Room to work in.
    kept: Ints
    scratch: Floats
    vectors: Floats
    sums: Floats
    along: Floats
    offsets: Floats

    @classmethod
    def of(cls, options: RunOptions, goal: SearchGoal, settings: Ints, seed: int) -> "Tables":
        """Allocate the search's arrays, for a design that starts at these settings."""
        (runs, factors), terms, depth = settings.shape, len(goal.base), len(options.terms)
        moves = options.rows.shape[2] + len(options.moves)
        both = 2 if goal.loadings.size else 1
        shapes = {
            **dict.fromkeys(["rows", "centred"], (runs, terms)),
            **dict.fromkeys(["squares", "crosses"], (both, runs, moves)),
            "tabu": (runs, moves),
            "gains": (1, moves),
            "weights": runs,
            "totals": len(goal.starts),
            "spent": len(goal.limits),
            "matrices": (both, terms, terms),
            "own": (both, runs),
            "changes": (len(options.moves), depth, runs),
            "room": (len(options.rows) or runs, moves),
            "state": 4,
            "scratch": (4, max(runs, terms), terms),
            "vectors": (6, terms),
            "sums": runs,
            "along": (4, runs, moves),
            "offsets": (4, runs),
        }
        return cls(
            settings=np.array(settings, np.int64, order="C"),
            random=np.array([seed]),
            kept=np.zeros((2, runs, factors), np.int64),
            **{name: np.zeros(shape) for name, shape in shapes.items()},
        )


# The places in `state`. The last two count the moves that were made, and the designs scored anew.
SCORE, TRACE, STEPS, EVALUATIONS = range(4)


def _packed(array: Numbers) -> Floats:
    """Copy as floats in C order, since any other layout would have the search compiled again."""
    return np.array(array, dtype=float, order="C")
