"""Moves runs apart, by lowering Morris and Mitchell's sum of 1/distance^p over their pairs."""

from collections.abc import Sequence

import numpy as np

from solvers.numerics.arrays import Floats, Ints
from solvers.space.distances import Cube, nearest_runs, squared_distances
from solvers.space.factors import Values
from solvers.space.moves import Moves
from solvers.space.region import Region
from solvers.stopping import ShouldStop

# Work is counted in pairs of runs, each of which takes about 10 ns. So a seed fixes the design.
_STEP = 12_000  # what a step costs, beside its pairs
_STEPS_PER_SETTING, _FEWEST_STEPS = 4, 2000
_MOST_WORK = 1.5e8
_SQUARINGS = 3  # of 1/distance², so that p is 16
_PARTNERS = 32
_PATIENCE = 4  # idle swaps for each factor, before one is forced
_PASSED_OVER = 0.3  # of a forced swap's partners
_DRAWS, _MOST_MOVES = 16, 48
_LEAST_GAP = 0.4  # along one factor, as a share of what even spacing would give
_TIE = 0.05  # of that gap
_GAIN = 1e-9


class MaximinSearch:
    """A local search that moves runs apart, towards a maximin-distance design.

    Each step takes a run, usually one with a close neighbour, and makes the best of several changes
    of one kind. A *swap* trades a group of factors' settings with another run, which keeps their
    levels balanced. A *move* gives the `moved` factors new settings, with a penalty for coming
    close to another run in any single factor.
    """

    def __init__(
        self,
        region: Region,
        runs: Values,
        earlier: Values,
        swapped: Sequence[list[int]],
        moved: list[int],
        sample: Values,
        random: np.random.Generator,
    ) -> None:
        """Set up a search from `runs`. `sample` has allowed settings from all over the region.

        `swapped` lists the groups of factors whose settings may be traded between runs, and `moved`
        the factors that may take new settings. The `earlier` runs stay fixed.
        """
        self._region, self._sample, self._random = region, sample, random
        self._cube = Cube.of_factors(region.factors, range(len(region.factors)))
        self._count, self._values = len(runs), np.vstack([runs, earlier])
        self._points, self._scale = self._cube.of(self._values), 1.0
        self._idle = 0  # the swaps that were tried since the last that was made
        self._groups = [
            (group, np.flatnonzero(np.isin(self._cube.sources, group))) for group in swapped
        ]
        self._moved, self._moves = moved, Moves(region, moved, stops=2)
        self._spaced = [
            at
            for at in moved
            if region.factors[at].is_continuous or len(region.factors[at].levels) >= len(runs)
            if region.factors[at].is_numeric
            and np.ptp(sample[:, at]) > 1e-6 * region.factors[at].half_width
        ]
        self._quantiles = np.quantile(sample[:, self._spaced], np.linspace(0, 1, 21), axis=0).T
        self._places = self._along(self._values)

    def best(self, should_stop: ShouldStop) -> Values:
        """Search until the limit on steps or on work is reached, and return the best runs found."""
        count, every = self._count, len(self._points)
        changes = len(self._groups) + len(self._moved)
        steps, work = max(_STEPS_PER_SETTING * count * changes, _FEWEST_STEPS), _MOST_WORK
        best, best_distance, cost = self._values[:count], -1.0, 1 + len(self._cube) / 40
        while every > 1:
            distances = nearest_runs(self._points[:count], self._points[count:])
            work -= count * every * cost
            # Moves also give up distance for gaps along the factors, so the latest are the best.
            if self._moved or distances.min() >= best_distance:
                best, best_distance = self._values[:count].copy(), distances.min()
            if steps <= 0 or work <= 0 or should_stop():
                break
            for run in self._crowded(distances).tolist():
                change = self._random.integers(changes)
                if change < len(self._groups):
                    is_stuck = self._idle > _PATIENCE * changes and not self._moved
                    pairs = self._swap(run, *self._groups[change], is_stuck)
                else:
                    pairs = self._move(run)
                steps, work = steps - 1, work - _STEP - pairs * cost
                if work <= 0 or should_stop():
                    break
        return best

    def _crowded(self, distances: Floats) -> Ints:
        """Return the runs to try next: those with the closest neighbours, and some at random."""
        count = self._count
        if distances.max() > 0:
            self._scale = float(np.median(distances[distances > 0])) ** 2
        for places in self._places.T:
            order = np.argsort(places)
            gaps = np.nan_to_num(np.diff(places[order], prepend=-9, append=9), nan=9)
            is_tight = (np.minimum(gaps[:-1], gaps[1:]) < 0.5)[np.argsort(order)[:count]]
            distances[is_tight] *= 0.9
        closest = np.argsort(distances, kind="stable")[: max(count // 8, 2)]
        return np.append(closest, self._random.integers(count, size=max(count // 16, 2)))

    def _swap(self, run: int, group: list[int], coordinates: Ints, is_forced: bool) -> int:
        """Swap a run's settings of the factors `group` with the run that best spreads the design.

        The swap is made only if it helps, unless `is_forced`, which lets the search leave a local
        optimum. Return the number of pairs of runs compared, as a measure of work.
        """
        points, own = self._points, self._points[:, coordinates]
        partners = self._partners(run, own)
        both, each = np.append(run, partners), np.arange(len(partners))
        squares = squared_distances(points[both], points)
        # Neither the pair's own distance changes, nor that of a run from itself.
        parts = squared_distances(own[both], own)
        shifts = parts[1:] - parts[0]
        trial = np.stack([squares[0] + shifts, squares[1:] - shifts, squares[1:], squares[1:]])
        trial[3] = squares[0]
        trial[:, :, run] = trial[:, each, partners] = np.inf
        sums = self._crowding(trial)
        gains = sums[2] + sums[3] - sums[0] - sums[1]
        self._idle += 1
        if is_forced:  # the least loss is often a swap that the next step would undo
            gains[self._random.random(len(gains)) < _PASSED_OVER] = -np.inf
        if len(partners) and (is_forced or gains.max() > _GAIN * sums[3, gains.argmax()]):
            self._idle = 0
            pair = np.array([[run], [partners[gains.argmax()]]])
            self._values[pair, group] = self._values[pair[::-1], group]
            points[pair, coordinates] = points[pair[::-1], coordinates]
        return len(partners) * len(points)

    def _partners(self, run: int, own: Floats) -> Ints:
        """Return runs to try a swap with, whose coordinates in `own` differ from this run's.

        If there are many, half of those returned are the most similar, and half are random.
        """
        differences = np.abs(own[: self._count] - own[run]).sum(axis=1)
        others = self._random.permutation(np.flatnonzero(differences > 0))
        if len(others) <= _PARTNERS:
            return others
        alike = np.argpartition(differences[others], _PARTNERS // 2)[: _PARTNERS // 2]
        return np.append(others[alike], others[: _PARTNERS // 2])

    def _move(self, run: int) -> int:
        """Give a run the nearby or random setting that best spreads the design, if any improves it.

        Return a measure of the work done, in pairs of runs compared.
        """
        random, now, moved = self._random, self._values[[run]], self._moved
        drawn = np.repeat(now, _DRAWS, axis=0)
        drawn[:, moved] = self._sample[random.integers(len(self._sample), size=_DRAWS)][:, moved]
        near, is_allowed = self._moves.of(now, 10 ** random.uniform(-2.5, -0.3))
        options = np.vstack([now, drawn, random.permutation(near[is_allowed])[:_MOST_MOVES]])
        points, places = self._cube.of(options), self._along(options)
        squares = squared_distances(points, self._points)
        squares[:, run] = np.inf
        costs = self._crowding(squares) + self._tightness(places, run)
        if costs[best := costs.argmin()] < costs[0] * (1 - _GAIN):
            self._values[run], self._points[run] = options[best], points[best]
            self._places[run] = places[best]
        return squares.size + (_STEP + squares.size * len(self._spaced)) // 3

    def _crowding(self, squares: Floats) -> Floats:
        """Return a penalty for close neighbours: the sum of (typical distance / distance)¹⁶.

        `squares` has the squared distances, and is overwritten. The sum is along its last axis.
        """
        terms = np.divide(self._scale, np.maximum(squares, self._scale / 100, out=squares), squares)
        for _ in range(_SQUARINGS):
            terms *= terms
        return np.asarray(terms.sum(axis=-1))

    def _tightness(self, places: Floats, run: int) -> Floats:
        """Return a penalty for each candidate position of a run, for nearing others in one factor.

        It is Σ 1/gap² over the other runs and the factors, with a little added to each gap so that
        equal settings give a finite penalty.
        """
        sums = np.zeros(len(places))
        for own, others in zip(places.T, np.delete(self._places, run, axis=0).T, strict=True):
            gaps = np.abs(own[:, None] - others[~np.isnan(others)]) + _TIE
            sums += np.nan_to_num((1 / (gaps * gaps)).sum(axis=1))
        return sums

    def _along(self, values: Values) -> Floats:
        """Return each run's position on each factor's axis, in units of the smallest wanted gap.

        A position averages the setting's share of the range and its quantile in the region, since a
        mixture's settings bunch near 0. A component that a run leaves out under the mixture's
        `at_most` gets NaN, so that such runs do not count as close.
        """
        places = np.empty((len(values), len(self._spaced)))
        for own, at, quantiles in zip(places.T, self._spaced, self._quantiles, strict=True):
            column = values[:, at]
            own[:] = np.interp(column, quantiles, np.linspace(0, 1, len(quantiles)))
            own += (column - quantiles[0]) / (quantiles[-1] - quantiles[0])
            if self._region.at_most is not None and at in self._region.components:
                own[column == 0] = np.nan
        return places * (len(self._values) / 2 / _LEAST_GAP)
