"""Chooses a round of runs for Bayesian optimisation, each the best given those before it."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from solvers.errors import InvalidProblem
from solvers.fit.surrogate import in_chunks
from solvers.numerics.arrays import Floats, largest
from solvers.seek.acquisition import Acquisition, ExpectedImprovement
from solvers.seek.search_space import RunsSoFar, SearchSpace
from solvers.stopping import ShouldStop

_SHORTLIST = 800
_STARTS, _LEADING_STARTS = 3, 2
# A repeat's score is multiplied by this. What looks like noise is often a rough surface, which a
# repeat only confirms.
_REPEAT = 0.05
# In a round of 4 runs or more, the first has its uncertainty scaled down, to try what looks best.
_CAUTIOUS_FROM, _CAUTION = 4, 0.1
# Among listed runs, such as reagents, the best is often a lone peak that a smooth model finds
# unlikely. So uncertainty counts this much more there.
_LISTED_EXPLORATION = 2.0
_CROWDED = 0.02  # a hundredth of a range: a round's runs are kept at least this far apart
_MOST_EXPLORATION = 64


class BatchChooser:
    """Chooses a round of runs greedily, by an acquisition function.

    Each chosen run counts as pending for the next, which keeps the round's runs apart.
    """

    def __init__(
        self,
        space: SearchSpace,
        acquisition: Acquisition,
        history: RunsSoFar,
        max_pulls: int | None,
    ) -> None:
        self._space, self._acquisition, self._max_pulls = space, acquisition, max_pulls
        self._exploration, self._chosen = 1.0, list[Floats]()
        self._pulls = Counter(self._keys(history.points))
        self._alike = Counter(self._keys(space.points) if max_pulls else ())
        self._history = history
        if len(pending := history.points[~(history.is_measured | history.has_failed)]):
            acquisition.add_pending(pending)

    def choose(self, sizes: Sequence[int], hard: Sequence[int], should_stop: ShouldStop) -> Floats:
        """Choose the runs for blocks of these sizes, and return their settings as rows.

        A block's first run fixes the `hard` (hard-to-change) factors for the rest of it.
        """
        space, chosen = self._space, self._chosen
        shortlist = self._shortlist(space.points, max(_SHORTLIST, 2 * sum(sizes)))
        for size in sizes:
            points, held = shortlist, list[int]()
            for _ in range(size):
                is_cautious = not chosen and sum(sizes) >= _CAUTIOUS_FROM
                self._exploration = _CAUTION if is_cautious else max(self._exploration, 1)
                run = self._best(points, held, should_stop())
                if self._gaps(run[None])[0] < 2 * _CROWDED:
                    self._exploration = min(2 * self._exploration, _MOST_EXPLORATION)
                chosen.append(run)
                self._acquisition.add_pending(run[None])
                self._pulls.update(self._keys(run[None]))
                if hard and not held:
                    held = list(hard)
                    points = self._shortlist(space.holding(space.points, run, held), _SHORTLIST)
        return np.array(chosen)

    def _gaps(self, points: Floats) -> Floats:
        """Return each point's distance from the nearest run already chosen for this round.

        It is the largest difference in any scaled input (Chebyshev distance). It is infinite if no
        run is chosen yet, or if the runs come from a fixed list of arms.
        """
        if self._space.is_listed or not self._chosen:
            return np.full(len(points), np.inf)
        coded = self._space.coding.of
        return np.asarray(cdist(coded(points), coded(np.array(self._chosen)), "chebyshev").min(1))

    def _shortlist(self, points: Floats, count: int) -> Floats:
        # With no results yet, the highest scores lie together, so the least-run points are kept.
        if not isinstance(self._acquisition, ExpectedImprovement):
            pulls = [self._pulls.get(key, 0) for key in self._keys(points)]
            return points[np.argsort(pulls, kind="stable")[:count]]
        scores = np.concatenate(list(map(self._score, in_chunks(points))))
        return points[np.sort(largest(scores, count))]

    def _best(self, points: Floats, held: list[int], is_hurried: bool) -> Floats:
        space, acquisition = self._space, self._acquisition
        starts = points[largest(self._score(points), _STARTS)]
        if isinstance(acquisition, ExpectedImprovement) and not is_hurried:
            leaders = space.allowed(acquisition.leaders[:_LEADING_STARTS])
            leaders = space.holding(leaders, starts[0], held)[1:] if held else leaders
            moved = space.climbed(self._score, np.vstack([starts, leaders]), held)
            starts = np.vstack([starts, moved])
        scores = self._score(starts)
        if scores.max() < 0:
            raise InvalidProblem(
                f"budget: with max_pulls at {self._max_pulls}, too few runs are left to choose."
            )
        return np.asarray(starts[scores.argmax()])

    def _score(self, points: Floats) -> Floats:
        """Return each point's acquisition value, after penalties.

        A point is penalised if it repeats a run, lies near failed runs, or crowds a run of this
        round. One that has already been run `max_pulls` times gets −1.
        """
        keys = self._keys(points)
        pulls = np.array([self._pulls.get(key, 0) for key in keys])
        exploration = self._exploration * (_LISTED_EXPLORATION if self._space.is_listed else 1)
        worth = self._acquisition.worth(points, exploration) + 1e-100
        scores = np.where(pulls > 0, _REPEAT, 1) * worth
        scores *= self._history.success_chance(self._space.coding, points)
        scores[self._gaps(points) < _CROWDED] *= 1e-120
        if self._max_pulls is None:
            return scores
        # Several of a pool's arms may have the same settings.
        arms = np.array([self._alike.get(key, 1) for key in keys])
        return np.where(pulls < self._max_pulls * arms, scores, -1)

    def _keys(self, points: Floats) -> list[bytes]:
        return [row.tobytes() for row in self._space.coding.of(points).round(9) + 0.0]
