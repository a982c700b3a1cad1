"""The search for runs' settings: on a coarse grid or a list from many starts, and then finely."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from solvers.design.exact.objective import Objective
from solvers.design.exact.run_choices import RunChoices, nearby
from solvers.design.exact.tabu import Allowance, run_tabu_search, shakes_at, step_work
from solvers.numerics.arrays import Flags
from solvers.space.factors import Values
from solvers.space.moves import Moves
from solvers.stopping import ShouldStop

_WORK = 3e5  # about so many microseconds, on small problems
_MOST_WORK = 4e6
_STEPS_PER_RUN = 25  # on larger ones
_MOST_NUMBERS = 4_000_000  # in a table; a larger design is searched a part at a time
_MOST_RUNS = 500
_GAIN = 1e-8
_ENOUGH_REPEATS = 4  # starts that end at the best design, after which no better is expected
_HALVINGS, _STEEP_HALVINGS = 12, 28

# For a design, the choices of those of its runs that are being searched.
Chooser = Callable[[Values, Flags], RunChoices]


@dataclass(frozen=True)
class AllowedChanges:
    """What a search may change in a design: which runs are free, and the settings they may take."""

    coarse: Chooser
    is_free: Flags  # of the runs: the others' easy settings stay
    easy: Moves | None = None  # fine moves, run by run
    hard: Moves | None = None  # and plot by plot
    is_sampled: bool = False  # whether the coarse choices are only a sample, which may miss corners
    is_steep: bool = False  # whether a millionth of a range may matter
    obeys: Callable[[Values], bool] = lambda design: True  # any constraints on all the runs


class SettingsSearch:
    """Searches for the best settings of a design's runs: coarsely from many starts, then finely."""

    def __init__(
        self, objective: Objective, allowed: AllowedChanges, should_stop: ShouldStop
    ) -> None:
        self._objective, self._allowed = objective, allowed
        self._random = np.random.default_rng(0)
        self._allowance = Allowance(_WORK, should_stop)
        self._most_runs = _MOST_RUNS

    def best(self, starts: Sequence[Values], draw: Callable[[], Values]) -> Values:
        """Return the best design found on the coarse grid or list of settings.

        It searches from the two best `starts`, and from random designs that `draw` makes.
        """
        objective, allowed, allowance = self._objective, self._allowed, self._allowance
        waiting = sorted(starts, key=lambda start: -round(objective.score(start), 8))[:2]
        best, best_score, repeats = (waiting or [draw()])[0], -np.inf, 0
        self._set_allowance(best)
        # Where a region ties hard factors to easy ones, a plot can only be drawn anew as a whole.
        blocking, has_tied_plots = (
            objective.blocking,
            allowed.is_sampled and allowed.hard is not None,
        )
        allowance.work *= 3 if has_tied_plots else 1
        for turn in count(-len(waiting)):
            start = waiting.pop(0) if waiting else draw()
            is_afresh = not (has_tied_plots and turn % 8 and best_score > -np.inf)
            if not is_afresh and blocking is not None:
                plot = blocking.blocks == self._random.integers(len(blocking.sizes))
                start = np.where(plot[:, None], start, best)
            design = self._improved(start, allowed.coarse, 1 if has_tied_plots else shakes_at(turn))
            if allowed.is_sampled:
                design = self._improved(self._descended(design, None), allowed.coarse, 1)
            score = objective.score(design) if allowed.obeys(design) else -1e300
            if score > best_score + _GAIN:
                best, best_score, repeats = design, score, 0
            repeats += score > best_score - _GAIN and turn >= 0 and is_afresh
            if allowance.is_spent() or repeats >= _ENOUGH_REPEATS:
                break
        return best

    def refined(self, design: Values) -> Values:
        """Return the design with its continuous settings fine-tuned, by ever smaller steps."""
        allowed = self._allowed
        if any(moves is not None and moves.has_lines for moves in (allowed.easy, allowed.hard)):
            for halvings in range(_STEEP_HALVINGS if allowed.is_steep else _HALVINGS):
                self._allowance.work = _WORK / 8
                design = self._descended(design, 0.25 / 2**halvings)
        if allowed.is_steep:
            # Runs become repeats of others, whose narrow peaks no coarse move would land on.
            self._allowance.work = _WORK / 8
            design = self._improved(design, allowed.coarse, 1)
        return design

    def _set_allowance(self, design: Values) -> None:
        """Set the search's limit on work, and how many runs it takes at a time, for a design."""
        options = self._allowed.coarse(design, np.arange(len(design)) < self._most_runs).options
        moves = max(options.terms.size + len(options.moves), options.rows.shape[2], 1)
        self._most_runs = min(max(_MOST_NUMBERS // moves, 10), _MOST_RUNS)
        step = step_work(options, self._objective.goal(design, self._parts(len(design))[0]))
        self._allowance.work = min(max(_WORK, _STEPS_PER_RUN * len(design) * step), _MOST_WORK)

    def _parts(self, runs: int) -> list[Flags]:
        """Split the runs at random into groups to search one at a time, and return a mask for each.

        The runs of a block stay together.
        """
        blocking = self._objective.blocking
        blocks = np.arange(runs) if blocking is None else blocking.blocks
        number = min(-(-runs // self._most_runs), max((blocks[-1] + 1) // 2, 1))
        parts = (self._random.permutation(blocks[-1] + 1) % number)[blocks]
        return [parts == part for part in range(number)]

    def _improved(self, design: Values, choices: Chooser, shakes: int) -> Values:
        """Return the design improved by tabu search. A large one is searched in parts."""
        design, parts = design.copy(), self._parts(len(design))
        rounds = 1 if len(parts) == 1 or not shakes else 3
        for turn, is_active in enumerate(parts * rounds):
            if turn and self._allowance.should_stop():
                break
            # The parts that are still to come keep their shares.
            kept = max(self._allowance.work, 0) * (1 - 1 / (len(parts) * rounds - turn))
            self._allowance.work -= kept
            own, goal = choices(design, is_active), self._objective.goal(design, is_active)
            goal = goal._replace(is_free=self._allowed.is_free[is_active], limits=own.limits)
            self._allowance.work -= 300 + 0.01 * own.options.rows.size
            swaps = own.swaps and len(goal.starts) > 2 and self._objective.precisions is None
            effort = shakes if rounds == 1 else 1
            levels = run_tabu_search(
                own.options, goal, own.start, self._allowance, self._random, effort, swaps
            )
            design[is_active] = own.values(levels)
            self._allowance.work += kept
        return design

    def _descended(self, design: Values, reach: float | None) -> Values:
        """Return the design after hill climbing, in steps of `reach` times each factor's range.

        With None, each step tries points across the whole range.
        """
        objective, easy = self._objective, self._allowed.easy
        assert easy is not None

        def choices(design: Values, is_active: Flags) -> RunChoices:
            return nearby(objective, easy, design[is_active], reach)

        score = objective.score(design)
        while not self._allowance.should_stop():
            moved = self._with_plots_moved(self._improved(design, choices, 0), reach)
            if (after := objective.score(moved)) <= score + _GAIN:
                break
            design, score = moved, after
            if self._allowance.is_spent():
                break
        return design

    def _with_plots_moved(self, design: Values, reach: float | None) -> Values:
        """Return the design with each whole plot's hard-to-change factors at their best neighbour.

        The plots are taken one at a time. `reach` is the step, as a share of a factor's range.
        """
        hard, blocking = self._allowed.hard, self._objective.blocking
        if hard is None or blocking is None:
            return design
        for plot in self._random.permutation(len(blocking.sizes)):
            is_in, leader = blocking.blocks == plot, design[blocking.leaders[plot]]
            moved = np.vstack([leader, hard.of(leader[None], reach)[0][0]])
            options = np.where(is_in[:, None] & hard.changes, moved[:, None], design)
            options = options[hard.allows(options[:, is_in]).all(axis=1)]
            scores = self._objective.scores(options)
            design = options[(scores - _GAIN * (np.arange(len(scores)) > 0)).argmax()]
            self._allowance.work -= 100 + 0.01 * options[..., 0].size * len(self._objective.base)
            if self._allowance.is_spent():
                break
        return design
