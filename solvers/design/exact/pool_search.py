"""One tabu search for an exact design among some arms of a pool, from a given start."""

import numpy as np

from solvers.criteria.base import Criterion, SmoothCriterion, WorstCaseCriterion
from solvers.design.exact.layout import RunOptions, SearchGoal
from solvers.design.exact.tabu import Allowance, gains_of_moves, run_tabu_search, step_work
from solvers.numerics.arrays import Floats, Ints, largest, squared_norms
from solvers.numerics.design_space import Subproblem
from solvers.numerics.linalg import inverse_root, qr_triangle

FEW_RUNS = 40  # in a design this small, every repeat of an arm may move
_MOST_RUNS = 150  # in a larger design, only the runs that add least may move
_MOST_REPEATS = 4  # of an arm, that may move in one search
_LOOKS = 32  # moves whose worst case is worked out exactly
_PATIENCE = 60  # steps without a better design


class PoolSearch:
    """A tabu search that improves an exact design by exchanging pulls among some arms of a pool."""

    def __init__(
        self, candidates: Subproblem, odds: Floats, budget: int, most: Ints, allows_singular: bool
    ) -> None:
        """Set up a search among the `candidates`, with at most `most` pulls of each.

        `odds` are the arms' relative chances when a run is redrawn at random. None may be 0.
        """
        self._budget, self._most, self._odds = budget, most, odds
        self._limits, self._least_ratio = candidates.limits, 0.0 if allows_singular else 1e-6
        self._rows = candidates.rows / np.sqrt(budget)
        # A trace of information in every direction lets the search pass through singular designs.
        typical = candidates.completed().weighted_rows(odds / odds.sum())
        ridge = (1e-6 if allows_singular else 1e-9) / budget
        self._base = qr_triangle(candidates.base, typical * np.sqrt(ridge))
        self._typical_root = inverse_root(typical)

    def run(
        self,
        criterion: Criterion,
        pulls: Ints,
        random: np.random.Generator,
        allowance: Allowance,
        shakes: int,
    ) -> Ints:
        """Improve the design `pulls` by tabu search, and return the best design found.

        The result breaks the constraints only if every design that was visited did.
        """
        if isinstance(criterion, WorstCaseCriterion):
            return self._by_worst_case(criterion, pulls, random, allowance)
        assert isinstance(criterion, SmoothCriterion)
        root, loadings = self._typical_root, criterion.variance_loadings
        runs, staying = self._moving(criterion, pulls, _MOST_REPEATS)
        problem = self._problem(
            root, None if loadings is None else root.T @ loadings, runs, staying
        )
        settings = run_tabu_search(*problem, allowance, random, shakes)
        return staying + np.bincount(settings[:, 1], minlength=len(pulls))

    def _by_worst_case(
        self,
        criterion: WorstCaseCriterion,
        pulls: Ints,
        random: np.random.Generator,
        allowance: Allowance,
    ) -> Ints:
        """Run a tabu search for a minimax criterion (G or E), and return the best pulls found.

        Each step ranks all exchanges by a weighted mean of the variances, and computes the exact
        worst variance for only the best few.
        """
        best, best_score, best_step, pulls = pulls, 0.0, 0, pulls.copy()
        enters_from, leaves_from = np.zeros((2, len(pulls)), dtype=np.int64)
        step, strictness = 0, 1.0
        while (step := step + 1) - best_step <= min(_PATIENCE, 3 * len(pulls)) + 1:
            root = self._root(pulls)
            score = criterion.score_of_root(root)
            obeys = self._limits.allow(pulls / self._budget, leeway=0)
            if obeys and score > best_score * (1 + 1e-9):
                best, best_score, best_step = pulls.copy(), score, step
            if allowance.is_spent():
                break
            strictness = min(strictness * (0.8 if obeys else 1.5), 1e9)
            runs, staying = self._moving(criterion, pulls, 1)
            options, goal, start = self._problem(root, criterion.mean_spread(root), runs, staying)
            bounds = gains_of_moves(options, goal, start, strictness).ravel()
            # Its steps cost more than a smooth criterion's, and it needs as many.
            allowance.work -= 50 + 0.8 * step_work(options, goal) + 0.003 * len(root) ** 3
            picked = largest(bounds, _LOOKS)
            out, into = np.divmod(picked[bounds[picked] > -1e299], len(pulls))
            if not len(out):
                break
            leaving, entering = self._rows[runs[out]] @ root, self._rows[into] @ root
            gains = criterion.scores_after(root, *_change_of_inverse(leaving, entering)) / score
            costs = options.costs[:, 0]
            after = costs[:, runs].sum(axis=1)[:, None] + costs[:, into] - costs[:, runs[out]]
            excess = np.maximum(goal.limits[:, :1] - after, after - goal.limits[:, 1:])
            gains -= strictness * np.maximum(excess, 0).sum(axis=0)
            if not obeys or gains.max() <= min(best_score / score * (1 + 1e-6), 2):
                gains[np.maximum(leaves_from[runs[out]], enters_from[into]) > step] = -np.inf
            if gains[at := gains.argmax()] > -np.inf:
                pulls[runs[out[at]]] -= 1
                pulls[into[at]] += 1
                tenure = 3 + int(9 * random.random())
                enters_from[runs[out[at]]] = step + 1 + min(2 * tenure, len(pulls) // 2)
                leaves_from[into[at]] = step + 1 + min(tenure, len(runs) // 2)
        return best

    def _root(self, pulls: Ints) -> Floats:
        return inverse_root(self._rows_of(pulls))

    def _rows_of(self, pulls: Ints) -> Floats:
        pulled = pulls.nonzero()[0]
        return np.concatenate([self._rows[pulled] * np.sqrt(pulls[pulled])[:, None], self._base])

    def _moving(self, criterion: Criterion, pulls: Ints, repeats: int) -> tuple[Ints, Ints]:
        """Split a design into the runs that the search may exchange and the pulls that stay fixed.

        Return the arm of each exchangeable run, and each arm's count of fixed pulls.
        """
        counts = pulls if repeats > 1 and self._budget <= FEW_RUNS else np.minimum(pulls, repeats)
        runs = np.repeat(np.arange(len(pulls)), counts)
        if len(runs) > _MOST_RUNS:
            prices = squared_norms(self._rows[runs] @ criterion.guide().gradient(self._root(pulls)))
            runs = runs[largest(-prices, _MOST_RUNS)]
        return runs, pulls - np.bincount(runs, minlength=len(pulls))

    def _problem(
        self, root: Floats, spread: Floats | None, runs: Ints, staying: Ints
    ) -> tuple[RunOptions, SearchGoal, Ints]:
        """Build the compiled search's inputs: the candidate rows, the objective and the start.

        Rows are multiplied by `root`, which brings the information matrix close to the identity.
        """
        limits, known = self._limits, self._rows_of(staying) @ root
        costs = limits.matrix / self._budget
        options = RunOptions.of_list(
            (self._rows @ root)[None], (self._most - staying)[None], self._odds, costs[:, None]
        )
        goal = SearchGoal.of(known.T @ known, spread, [len(runs)])._replace(
            limits=limits.ends - (costs @ staying)[:, None],
            least_ratio=self._least_ratio,
        )
        return options, goal, np.column_stack([0 * runs, runs])


def _change_of_inverse(leaving: Floats, entering: Floats) -> tuple[Floats, Floats]:
    """Return the vectors g and l that update an inverse information matrix when a run is replaced.

    The inverse goes from the identity to I − ggᵀ + llᵀ. Each result has a row for each exchange.
    """
    gain = entering / np.sqrt(1 + squared_norms(entering))[:, None]
    loss = leaving - gain * np.vecdot(gain, leaving)[:, None]
    return gain, loss / np.sqrt(np.maximum(1 - np.vecdot(loss, leaving), 1e-12))[:, None]
