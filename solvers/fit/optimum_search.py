"""Optimises a fitted model's prediction over the settings that are allowed and were explored."""

import math
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np

from solvers.fit.explored import ExploredRegion
from solvers.numerics.arrays import Flags, Floats, distinct_rows
from solvers.space.candidates import neighbours, sample_of_grid
from solvers.space.factors import Values
from solvers.space.region import Region
from solvers.space.sparse_blends import sparse_blends

Merit = Callable[[Values], Floats]
"""Scores rows of settings, the higher the better. NaN where they cannot be predicted."""

_DRAWN = 1000
_STARTS = 6  # of each kind
_MOST_NEIGHBOURS = 2000
_FACES = 20  # that are climbed, where a blend may have only some of the components
_TRADED = (1e-3, 0.1, 0.5, 1.0)  # of a component, for one that the blend lacks
_STEP = 1e-6  # for slopes, as a share of a factor's range
_ROUNDING = 1e-7
_UNKNOWN = 1e6  # the loss where a slope cannot be predicted


class OptimumSearch:
    """A multi-start search for the settings that maximise a score, within the range of the runs.

    Factors with a range, which are listed in `sliding`, move by sequential quadratic programming.
    The others change one level at a time.
    """

    def __init__(self, region: Region, explored: ExploredRegion, used: Sequence[int]) -> None:
        self._region, self._explored, factors = region, explored, region.factors
        # 229.9 would get round an exclusion of 230.
        excluded = {name for settings in region.exclude for name in settings}
        ranges = [at for at, f in enumerate(factors) if f.is_range and f.name not in excluded]
        self.sliding = [at for at in ranges if at in used or at in region.coupled]
        self._idle = [at for at in ranges if at not in self.sliding]
        self._listed = [at for at in range(len(factors)) if at not in ranges]
        self._lows = np.maximum(region.lows, explored.lows)
        self._highs = np.maximum(np.minimum(region.highs, explored.highs), self._lows)
        self._matrix = np.vstack([region.matrix, explored.matrix])
        self._bounds = np.concatenate([region.bounds, explored.bounds])

    def starts(self, known: Values) -> Values:
        """Return allowed starting points: the `known` settings, and others drawn at random."""
        random, sliding = np.random.default_rng(0), self.sliding
        drawn = sample_of_grid(self._region.factors, _DRAWN, random)
        drawn[:, sliding] = random.uniform(self._lows, self._highs, drawn.shape)[:, sliding]
        # Between two runs lie settings that keep any limit which both keep.
        one, other = known[random.integers(len(known), size=(2, _DRAWN))]
        between = one.copy()
        between[:, sliding] += random.random((_DRAWN, 1)) * (other - one)[:, sliding]
        if self._region.at_most is not None:
            drawn = self._with_few_components(drawn, random)
        values = self._region.snapped(np.vstack([known, drawn, between]), self._listed)
        values[:, sliding] = np.clip(values, self._lows, self._highs)[:, sliding]
        values[:, self._idle] = ((self._lows + self._highs) / 2)[self._idle]
        # A blend may be written with too few digits, which the slide mends.
        return values[self._is_near(values, 0.02 if sliding else _ROUNDING)]

    def best(self, merit: Merit, starts: Values, has_one_peak: bool) -> Values | None:
        """Return the settings that maximise `merit`, as one row, by climbing from the best starts.

        It is None if no allowed point within the range of the runs can be predicted.
        """
        merits = merit(starts) if len(starts) else np.zeros(0)
        order = np.argsort(-merits, kind="stable")
        order = order[np.isfinite(merits[order])]
        if not len(order):
            return None
        ranked, unit = starts[order], float(np.ptp(merits[order])) or 1.0
        tried = [0]
        if not has_one_peak or len(self._bounds):
            levels, _ = distinct_rows(ranked[:, self._listed])
            spread = np.linspace(0, len(ranked) // 2, _STARTS).astype(int)
            tried = sorted({*levels[:_STARTS].tolist(), *self._far_apart(ranked), *spread.tolist()})
        if self._region.at_most is not None:
            faces = np.sort(distinct_rows(self._region.present(ranked).astype(float))[0])
            tried = sorted({*tried, *faces[:_FACES].tolist()})

        def scaled(values: Values) -> Floats:
            shifted = (merit(values) - merits[order[0]]) / unit
            return np.where(np.isfinite(shifted), shifted, -math.inf)

        found = np.vstack([*(self._climb(scaled, ranked[[at]]) for at in tried), ranked])
        found = found[self._is_inside(found)]
        if not len(found):
            return None
        # Of equals, the first is the climb from the best start.
        return self._rounded(found[[np.argmax(scaled(found).round(12))]])

    def _with_few_components(self, drawn: Values, random: np.random.Generator) -> Values:
        region, parts = self._region, list(self._region.components)
        assert region.at_most is not None
        ranges = region.lows[parts], region.highs[parts]
        drawn[:, parts] = sparse_blends(*ranges, region.total, region.at_most, len(drawn), random)
        return drawn

    def _on_other_faces(self, run: Values) -> Values:
        """Return variants of a mixture run, with all or part of a component moved to a new one."""
        absent = self._absent(run)
        present = [at for at in self._region.components if at in self.sliding and at not in absent]
        trades = list(product(present, absent, _TRADED))
        traded = np.repeat(run, len(trades), axis=0)
        for row, (old, new, share) in zip(traded, trades, strict=True):
            row[new] = min(share * (row[old] - self._lows[old]), self._highs[new])
            row[old] -= row[new]
        return traded

    def _absent(self, run: Values) -> list[int]:
        """Return the indices of the adjustable mixture components that are absent from a run.

        The list is empty unless the mixture limits how many components a run may have.
        """
        if self._region.at_most is None:
            return []
        parts = zip(self._region.components, self._region.present(run[0]), strict=True)
        return [at for at, is_present in parts if not is_present and at in self.sliding]

    def _far_apart(self, ranked: Values) -> list[int]:
        """Pick well-separated starts: the best, then the best that is not near it, and so on."""
        widths = np.maximum(self._highs - self._lows, 1e-300)[self.sliding]
        coded, picked = ranked[:, self.sliding] / widths, list[int]()
        is_free = np.ones(len(ranked), dtype=bool)
        while is_free.any() and len(picked) < _STARTS:
            picked.append(int(is_free.argmax()))
            is_free &= np.abs(coded - coded[picked[-1]]).max(axis=1, initial=0) > 0.4
        return picked

    def _climb(self, merit: Merit, run: Values) -> Values:
        factors, random = self._region.factors, np.random.default_rng(0)
        for _ in range(10 * len(factors)):
            run = self._slide(merit, run)
            changed = neighbours(factors, self._listed, run, _MOST_NEIGHBOURS, random)
            changed = np.vstack([changed, self._on_other_faces(run)])
            changed = np.vstack([run, changed[self._is_inside(changed)]])
            merits = merit(changed)
            if not merits.max() > merits[0] + 1e-12:
                break
            run = changed[[merits.argmax()]]
        return run

    def _slide(self, merit: Merit, run: Values) -> Values:
        """Optimise a run's continuous factors by SLSQP, with the other factors held."""
        from scipy.optimize import LinearConstraint, NonlinearConstraint, minimize  # slow to load

        absent = self._absent(run)
        free = [at for at in self.sliding if self._highs[at] > self._lows[at] and at not in absent]
        if not free:
            return run
        lows, widths = self._lows[free], (self._highs - self._lows)[free]

        def placed(shares: Floats) -> Values:
            values = np.repeat(run, len(shares), axis=0)
            values[:, free] = lows + shares * widths
            return values

        def loss(shares: Floats) -> tuple[float, Floats]:
            steps = _STEP * np.eye(len(free))
            ups, downs = np.minimum(shares + steps, 1), np.maximum(shares - steps, 0)
            losses = -merit(placed(np.vstack([shares, ups, downs])))
            if not np.isfinite(losses).all():
                return _UNKNOWN, np.zeros(len(free))
            return losses[0], np.subtract(*np.split(losses[1:], 2)) / (ups - downs).diagonal()

        start = (run[0, free] - lows) / widths
        if loss(start)[0] == _UNKNOWN:
            return run
        room = self._bounds - self._matrix @ placed(np.zeros((1, len(free))))[0]
        limits = _as_limits(self._matrix[:, free] * widths, room)
        constraints: list[Any] = [LinearConstraint(*limit) for limit in limits if len(limit[0])]
        if (explored := self._explored).radius < math.inf:

            def slopes(shares: Floats) -> Floats:
                offsets = (placed(shares[None]) - explored.centre) / explored.units**2
                return np.asarray(2 * offsets[:, free] * widths)

            def square(shares: Floats) -> Floats:
                return explored.distances(placed(shares[None])) ** 2

            constraints.append(NonlinearConstraint(square, -np.inf, explored.radius**2, slopes))
        found = minimize(
            loss,
            start,
            jac=True,
            method="SLSQP",
            bounds=[(0, 1)] * len(free),
            constraints=constraints,
            options={"ftol": 1e-15, "maxiter": 200},
        )
        moved = placed(np.clip(found.x, 0, 1)[None])
        is_better = merit(moved)[0] >= merit(run)[0] or not self._is_inside(run)[0]
        return moved if is_better and self._is_inside(moved)[0] else run

    def _is_near(self, values: Values, slack: float) -> Flags:
        return self._region.allows(values, slack) & ~self._explored.excludes(values)

    def _is_inside(self, values: Values) -> Flags:
        slid = self._explored.matrix[:, self.sliding].any(axis=1)
        over = values @ self._explored.matrix[slid].T - self._explored.bounds[slid]
        is_close = self._explored.distances(values) <= self._explored.radius + 10 * _ROUNDING
        return self._is_near(values, _ROUNDING) & (over <= _ROUNDING).all(axis=1) & is_close

    def _rounded(self, run: Values) -> Values:
        """Round a run's continuous settings to 7 significant digits of their ranges.

        If that would break a linear constraint, 9 or 11 digits are kept.
        """
        for digits in (7, 9, 11):
            rounded = run.copy()
            for at in self.sliding:
                low, high = self._lows[at], self._highs[at]
                decimals = digits - math.ceil(math.log10(high - low or 1))
                (near,) = self._region.factors[at].to_decimals(run[:, at], decimals)
                rounded[0, at] = min(max(near, low), high) + 0.0
            if self._region.meets_inequalities(rounded, 1e-12)[0]:
                break
        return rounded


def _as_limits(matrix: Floats, room: Floats) -> list[tuple[Floats, Floats, Floats]]:
    """Split matrix·x ≤ room into inequalities and independent equalities, as SLSQP needs."""
    sizes = np.linalg.norm(matrix, axis=1)
    sides = np.column_stack([matrix, room])[sizes > 1e-12] / sizes[sizes > 1e-12, None]
    is_equal = np.array([np.abs(sides + side).max(axis=1).min() < 1e-9 for side in sides], bool)
    loose, equal = sides[~is_equal], sides[is_equal]
    mixes, singular, _ = np.linalg.svd(equal[:, :-1], full_matrices=False)
    equal = mixes[:, singular > 1e-7].T @ equal
    return [
        (loose[:, :-1], np.full(len(loose), -np.inf), loose[:, -1]),
        (equal[:, :-1], equal[:, -1], equal[:, -1]),
    ]
