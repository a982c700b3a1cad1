"""Choosing, from a list of points, those that lie farthest apart."""

from collections.abc import Callable

import numpy as np

from solvers.numerics.arrays import Floats, Ints, row_blocks, squared_norms
from solvers.space.distances import least_distance, squared_distances
from solvers.stopping import ShouldStop

_WORK = 1.5e9  # about so many nanoseconds
_STEP = 50_000  # what a step costs, beside its numbers
_MOST_NUMBERS = 20_000_000
_MOST_STARTS, _MOST_SWEEPS = 12, 10
_GAIN = 1e-10
_AT_ONCE = 1_000_000  # pairs


def deal(
    points: Callable[[Ints], Floats],
    pulls: Floats,
    elsewhere: Floats,
    count: int,
    random: np.random.Generator,
    should_stop: ShouldStop,
) -> Ints:
    """Choose the arms of `count` further runs, so that they lie far apart and repeat evenly.

    No arm is repeated while another has fewer `pulls`. `points` returns arms' coordinates, and
    `elsewhere` has the coordinates of earlier runs outside the pool. If there are very many arms,
    only a random sample of them is searched.
    """
    pulls, dealt = pulls.copy(), [np.arange(0)]
    while count >= len(least := np.flatnonzero(pulls == pulls.min())):
        dealt.append(least)
        pulls[least] += 1
        count -= len(least)
    if count:
        earlier = np.vstack([points(np.flatnonzero(pulls > pulls.min())), elsewhere])
        width = earlier.shape[1] + 4
        most = min(int(_WORK / ((3 * count + len(earlier)) * width)), _MOST_NUMBERS // width)
        if len(least) > (most := max(most, 2 * count)):
            least = np.sort(random.choice(least, most, replace=False))
        dealt.append(least[farthest_apart(points(least), earlier, count, random, should_stop)])
    return np.concatenate(dealt)


def farthest_apart(
    points: Floats,
    earlier: Floats,
    count: int,
    random: np.random.Generator,
    should_stop: ShouldStop,
    most_starts: int = _MOST_STARTS,
) -> Ints:
    """Return the indices of `count` points that are far from each other and from `earlier` ones.

    It picks points greedily, each the farthest from those so far (Kennard–Stone), and then improves
    them by exchanges. The best result of several starts is returned.
    """
    room = _nearest(points, earlier)[0] if len(earlier) else np.full(len(points), np.inf)
    sweep = count * (_STEP + points.size + 4 * len(points))
    best, best_distance, work = np.arange(0), -1.0, _WORK
    for start in range(most_starts):
        first = room.argmax() if len(earlier) and not start else random.integers(len(points))
        subset = _Subset(points, room, int(first), count, should_stop)
        work -= sweep
        for _ in range(_MOST_SWEEPS):
            if work < 0 or should_stop() or not subset.improve(should_stop):
                break
            work -= 2 * sweep
        if (distance := least_distance(points[subset.chosen], earlier)) > best_distance + _GAIN:
            best, best_distance = subset.chosen, distance
        if work < 0 or should_stop():
            break
    return best


class _Subset:
    """A chosen subset of the points, with each point's squared distance from the nearest chosen."""

    def __init__(
        self, points: Floats, room: Floats, first: int, count: int, should_stop: ShouldStop
    ) -> None:
        """Pick `count` points greedily, from `first` on, each the farthest from those so far.

        `room` is each point's squared distance from the nearest earlier run.
        """
        self._points, self._norms, self._room = points, squared_norms(points), room
        self._gaps, self._owners = room.copy(), np.full(len(points), -1)
        self._is_free = np.ones(len(points), dtype=bool)
        self.chosen = np.full(count, first)
        self._place(0, first)
        for run in range(1, count):
            if should_stop():  # the rest are far from those so far, though not from each other
                ranked = np.argsort(np.where(self._is_free, -self._gaps, 1), kind="stable")
                self.chosen[run:] = ranked[: count - run]
                break
            self._place(run, self._farthest())

    def improve(self, should_stop: ShouldStop) -> bool:
        """Replace each chosen point by an unchosen one, where that is farther from the others.

        Return whether any was replaced.
        """
        has_moved = False
        for run, old in enumerate(self.chosen.tolist()):
            if len(self.chosen) == 1 or should_stop():
                break
            self._remove(run)
            new = self._farthest()
            is_better = bool(self._gaps[new] > self._gaps[old] + _GAIN)
            self._place(run, new if is_better else old)
            has_moved |= is_better
        return has_moved

    def _farthest(self) -> int:
        return int(np.where(self._is_free, self._gaps, -1).argmax())

    def _place(self, run: int, point: int) -> None:
        self.chosen[run], self._is_free[point] = point, False
        squares = self._norms + self._norms[point] - 2 * (self._points @ self._points[point])
        is_nearer = squares < self._gaps
        self._gaps[is_nearer], self._owners[is_nearer] = squares[is_nearer], run

    def _remove(self, run: int) -> None:
        self._is_free[self.chosen[run]] = True
        own, others = np.flatnonzero(self._owners == run), np.delete(self.chosen, run)
        gaps, owners = _nearest(self._points[own], self._points[others])
        self._gaps[own] = np.minimum(gaps, self._room[own])
        self._owners[own] = owners + (owners >= run)


def _nearest(points: Floats, runs: Floats) -> tuple[Floats, Ints]:
    """Return each point's squared distance from the nearest run, and which run that is."""
    gaps, owners = np.empty(len(points)), np.empty(len(points), dtype=np.int64)
    for block in row_blocks(points, max(_AT_ONCE // len(runs), 1)):
        squares = squared_distances(points[block], runs)
        gaps[block], owners[block] = squares.min(axis=1), squares.argmin(axis=1)
    return gaps, owners
