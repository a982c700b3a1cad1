"""The design region: the factors' ranges, less what is excluded or breaks a constraint."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import null_space

from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Flags, Floats, Ints
from solvers.quoting import quoted
from solvers.space.candidates import nearest, sample_of_grid
from solvers.space.factors import Factor, Values, check_names
from solvers.space.sparse_blends import absent_sets, sparse_blends
from solvers.tables.dataset import Level

SLACK = 1e-9  # of an inequality's range, for rounding
_CHAINS, _WARM_UP_SWEEPS = 500, 12
_REDRAWS = 6  # for each factor
_LEAST_TRIED = 5000
_FEWEST_BLENDS = 50


@dataclass(frozen=True)
class Inequality:
    """A linear constraint in the factors' own units: low ≤ Σ coefficient · setting ≤ high."""

    coefficients: Mapping[str, float]
    low: float | None
    high: float | None


class Region:
    """The set of factor settings that may be run.

    It is the factors' ranges or levels, limited by linear inequalities and excluded combinations.
    In a mixture, the `components` (positions of factors) add up to `total`, and a run has `at_most`
    of them.
    """

    def __init__(
        self,
        factors: Sequence[Factor],
        inequalities: Sequence[Inequality] = (),
        exclude: Sequence[Mapping[str, Level]] = (),
        components: Sequence[int] = (),
        total: float = 1.0,
        at_most: int | None = None,
    ) -> None:
        self.factors, self.components, self.total = tuple(factors), tuple(components), total
        self.exclude, self._inequalities = exclude, inequalities
        self.at_most = at_most if at_most is not None and at_most < len(components) else None
        """The most components in one run, if that is fewer than all."""
        self.lows = np.array([factor.level_values.min() for factor in factors])
        self.highs = np.array([factor.level_values.max() for factor in factors])
        self._excluded = [self._pattern(each, f"exclude[{n}]") for n, each in enumerate(exclude)]
        sides = [side for n, each in enumerate(inequalities) for side in self._sides(each, n)]
        self._is_component = np.isin(np.arange(len(factors)), components)
        if components:
            sums = self._is_component.astype(np.float64)
            self._check_total(sums)
            self._check_at_most()
            sides += [(sums, total), (-sums, -total)]
        self.matrix = np.array([row for row, _ in sides]).reshape(-1, len(factors))
        """The constraints as matrix·settings ≤ bounds. Each row spans 1 over the ranges."""
        sizes = np.abs(self.matrix) @ (self.highs - self.lows)
        self.matrix /= sizes[:, None]
        self.bounds = np.array([bound for _, bound in sides], dtype=float) / sizes
        self.coupled: Ints = np.flatnonzero(self.matrix.any(axis=0))
        """The positions of the factors that appear in an inequality or in the mixture."""

    @property
    def is_whole_grid(self) -> bool:
        """Whether every combination of settings is allowed, as there are no constraints."""
        return not (len(self.bounds) or self._excluded)

    @property
    def continuous(self) -> list[int]:
        """The positions of the continuous factors."""
        return [at for at, factor in enumerate(self.factors) if factor.is_continuous]

    @property
    def middles(self) -> Values:
        """The middle of each factor's range. On a log scale it is rounded to a tidy setting."""
        middles: Values = (self.lows + self.highs) / 2
        for at, factor in enumerate(self.factors):
            if factor.is_log:
                middles[at] = factor.grid(3)[1]
        return middles

    @property
    def tied(self) -> list[int]:
        """The positions of the factors in an inequality, the mixture or an exclusion."""
        return sorted({*self.coupled.tolist(), *(at for own, _ in self._excluded for at in own)})

    def allows(self, values: Values, slack: float = SLACK) -> Flags:
        """Return a mask of the runs that meet all the region's constraints and exclusions.

        The factors are the last axis of `values`. Each is assumed to be within its own range.
        """
        allowed = self.meets_inequalities(values, slack)
        for columns, levels in self._excluded:
            allowed &= (values[..., columns] != levels).any(axis=-1)
        if self.at_most is not None:
            allowed &= ~self.has_too_many(values)
        return allowed

    def present(self, values: Values) -> Flags:
        """Return a mask of the mixture components that each run contains in more than a trace."""
        return (values > SLACK * self.total)[..., self._is_component]

    def has_too_many(self, values: Values) -> Flags:
        """Return a mask of the runs that contain more mixture components than `at_most` allows."""
        if self.at_most is None:
            return np.zeros(values.shape[:-1], dtype=bool)
        return np.asarray(self.present(values).sum(axis=-1) > self.at_most)

    def meets_inequalities(self, values: Values, slack: float = SLACK) -> Flags:
        """Return a mask of the runs that meet the linear inequalities and the mixture's total."""
        return np.asarray((values @ self.matrix.T <= self.bounds + slack).all(axis=-1))

    def rules(self, levels: Values) -> Floats:
        """Return the inequalities and exclusions as additive scores, for a search over a grid.

        `levels` has a column of values for each factor, and the result is rule × factor × level. A
        run is allowed if, for every rule, its levels' scores add up to no more than 0.
        """
        rules = np.zeros((len(self.bounds) + len(self._excluded), *levels.T.shape))
        rules[: len(self.bounds)] = self.matrix[..., None] * levels.T
        rules[: len(self.bounds), 0] -= self.bounds[:, None] + SLACK
        for rule, (columns, excluded) in zip(
            rules[len(self.bounds) :], self._excluded, strict=True
        ):
            rule[columns] = levels.T[columns] == excluded[:, None]
            rule[0] -= len(columns) - 0.5
        return rules

    def snapped(self, values: Values, among: Sequence[int] | Ints) -> Values:
        """Clip settings to their ranges, and round discrete factors in `among` to their levels."""
        values = np.clip(values, self.lows, self.highs)
        if self.at_most is not None:  # what a trade leaves by rounding is no ingredient
            values *= ~self._is_component | (values > SLACK * self.total)
        for at in among:
            if not self.factors[at].is_continuous:
                levels = self.factors[at].level_values
                values[..., at] = levels[nearest(levels, values[..., at])]
        return values

    def sample(self, count: int, random: np.random.Generator) -> Values:
        """Draw `count` allowed settings at random, about uniformly. Refuse an empty region."""
        tried = count if self.is_whole_grid else max(4 * count, _LEAST_TRIED)
        values = self._allowed_draws(tried, random)
        if self.at_most is not None and len(values) < _FEWEST_BLENDS:
            # The limits leave too little of each face for a draw to hit, so each is walked.
            walked = [face._allowed_draws(_CHAINS, random) for face in self.faces]
            values = self.snapped(random.permutation(np.vstack([values, *walked])), ())
            values = values[self.allows(values)]
        if not len(values):
            field = "mixture" if self.components else "region" if len(self.bounds) else "exclude"
            field += "" if self.at_most is None else ".at_most"
            raise InvalidProblem(f"{field}: no combination of the factors' levels is left to run.")
        return np.resize(values, (count, len(self.factors)))

    @cached_property
    def faces(self) -> list["Region"]:
        """Split a mixture region that allows only `at_most` components per run into convex regions.

        Each one fixes a set of components at 0. If there are more than MOST_FACES, only some are
        listed.
        """
        assert self.at_most is not None
        faces, parts = [], list(self.components)
        limits = self.matrix, self.bounds, self.lows, self.highs
        for absent in absent_sets(*limits, parts, self.at_most):
            lack = Inequality({self.factors[at].name: 1 for at in absent}, None, 0)
            face = Region(
                self.factors, [*self._inequalities, lack], self.exclude, parts, self.total
            )
            with suppress(InvalidProblem):
                _ = face.polytope  # which refuses an empty face
                faces.append(face)
        return faces

    def _allowed_draws(self, tried: int, random: np.random.Generator) -> Values:
        """Draw `tried` random settings, and return those that the region allows."""
        values = sample_of_grid(self.factors, tried, random)
        for at in self.continuous:
            values[:, at] = random.uniform(self.lows[at], self.highs[at], tried)
        if len(self.coupled):
            parts = list(self.components)
            if self.at_most is None or len(self.coupled) > len(parts):
                values[:, self.coupled] = self._walk(tried, random)
            if self.at_most is not None:
                ranges = self.lows[parts], self.highs[parts]
                values[:, parts] = sparse_blends(*ranges, self.total, self.at_most, tried, random)
                values = values[(values <= self.highs + SLACK * self.total)[:, parts].all(axis=1)]
            values = self.snapped(values, self.coupled)
            if free := [at for at in parts if self.factors[at].is_continuous]:
                # The last continuous component that a blend has makes up its total.
                last = np.array(free[::-1])[(values[:, free[::-1]] > SLACK * self.total).argmax(1)]
                values[np.arange(len(last)), last] += self.total - values[:, parts].sum(axis=1)
                values = self.snapped(values, ())
            self._stir(values, random)
        return values[self.allows(values)]

    @cached_property
    def polytope(self) -> tuple[Floats, Floats, Floats, Floats]:
        """The convex polytope in which the factors under inequalities or in the mixture may lie.

        It is (origin, axes, sides, room), for the set {origin + axes·y : sides·y ≤ room}. The
        origin is an interior point, so room > 0. An empty polytope is refused.
        """
        coupled = self.coupled
        widths, count = (self.highs - self.lows)[coupled], len(coupled)
        matrix = np.vstack([self.matrix[:, coupled] * widths, np.eye(count), -np.eye(count)])
        bounds = self.bounds - self.matrix[:, coupled] @ self.lows[coupled]
        bounds = np.concatenate([bounds, np.ones(count), np.zeros(count)])
        inside, is_tight = _interior_point(matrix, bounds)
        if inside is None:
            both = " and the mixture's total" if self.components else ""
            raise InvalidProblem(
                f"region: no settings within the factors' ranges meet it all{both}."
            )
        axes = null_space(matrix[is_tight]) if is_tight.any() else np.eye(count)
        room = (bounds - matrix @ inside)[~is_tight]
        origin = self.lows[coupled] + widths * inside
        return origin, widths[:, None] * axes, matrix[~is_tight] @ axes, room

    def _walk(self, count: int, random: np.random.Generator) -> Floats:
        """Sample the polytope by hit-and-run: chains jump to uniform points on random lines."""
        origin, axes, sides, room = self.polytope
        points, found = np.zeros((axes.shape[1], _CHAINS)), []
        sweep = 2 * min(len(points), 10)
        for _ in range(_WARM_UP_SWEEPS + math.ceil(count / _CHAINS)):
            for _ in range(sweep):
                # Lines through other chains' points suit a long, thin region.
                lines = np.roll(points, 1, axis=1) - np.roll(points, random.integers(2, 99), axis=1)
                lines += (random.random(points.shape) - 0.5) * (points.std() or 1) * 0.17
                nearness = sides @ lines / np.maximum(room[:, None] - sides @ points, 1e-200)
                points = points + lines * random.uniform(1 / nearness.min(0), 1 / nearness.max(0))
            found.append(points)
        return origin + np.hstack(found)[:, -count:].T @ axes.T

    def _stir(self, values: Values, random: np.random.Generator) -> None:
        """Randomise the levels of the constrained discrete factors in some runs, in place.

        Two factors are redrawn at a time. A redraw is kept only if it breaks the inequalities no
        more than before. Rounding continuous samples is not enough: if only four of 30 switches may
        be on, they all round to off.
        """
        listed = [at for at in self.coupled.tolist() if not self.factors[at].is_continuous]
        over = values @ self.matrix.T - self.bounds - SLACK
        for _ in range(_REDRAWS * len(listed)):
            pair = np.unique(random.choice(listed, 2))
            levels = (random.choice(self.factors[at].level_values, len(values)) for at in pair)
            drawn = np.column_stack(list(levels))
            moved = over + (drawn - values[:, pair]) @ self.matrix[:, pair].T
            kept = np.flatnonzero(np.maximum(moved, 0).sum(1) <= np.maximum(over, 0).sum(1))
            if self.at_most is not None:
                after = values[kept]
                after[:, pair] = drawn[kept]
                kept = kept[~self.has_too_many(after)]
            values[kept[:, None], pair], over[kept] = drawn[kept], moved[kept]

    def _sides(self, inequality: Inequality, number: int) -> list[tuple[Floats, float]]:
        """Return an inequality as pairs (row, bound), each meaning row·values ≤ bound."""
        field, row = f"region[{number}]", np.zeros(len(self.factors))
        check_names(self.factors, dict.fromkeys(inequality.coefficients, 0), field, complete=False)
        for at, factor in enumerate(self.factors):
            row[at] = inequality.coefficients.get(factor.name, 0)
            if row[at] and not factor.is_numeric:
                raise InvalidProblem(
                    f"{field}: {quoted(factor.name)} is a category; rule out a combination of its "
                    "levels (`exclude`)."
                )
        if not 0 < float(np.abs(row) @ (self.highs - self.lows)) < np.inf:
            raise InvalidProblem(f"{field}: its coefficients are all 0, or too large.")
        sides = (
            (row, inequality.high),
            (-row, None if inequality.low is None else -inequality.low),
        )
        stated = [(own, bound) for own, bound in sides if bound is not None]
        logs = [at for at in np.flatnonzero(row).tolist() if self.factors[at].is_log]
        if not logs:
            return stated
        if np.count_nonzero(row) > 1:
            raise InvalidProblem(
                f"{field}: {quoted(self.factors[logs[0]].name)} is on a log scale, so it can be "
                "limited only alone, not in a sum; drop its scale, or give it levels and exclude."
            )
        # A limit at or below 0 has no logarithm, and acts as any other below the range does.
        least = float(self.factors[logs[0]].levels[0]) / 2
        return [
            (np.sign(own), np.sign(own.sum()) * math.log10(max(bound / own.sum(), least)))
            for own, bound in stated
        ]

    def _pattern(self, settings: Mapping[str, Level], field: str) -> tuple[list[int], Floats]:
        """Return an excluded combination as its factors' positions and their values."""
        check_names(self.factors, settings, field, complete=False)
        named = [(at, f) for at, f in enumerate(self.factors) if f.name in settings]
        for _, factor in named:
            if factor.is_continuous:
                raise InvalidProblem(
                    f"{field}: {quoted(factor.name)} is continuous, so one value rules out "
                    "nothing; give it levels, or rule out a range (`region`)."
                )
        levels = (
            f.level_values[f.position(settings[f.name], f"{field}.{f.name}")] for _, f in named
        )
        return [at for at, _ in named], np.array(list(levels))

    def _check_total(self, sums: Floats) -> None:
        for at in self.components:
            if self.highs[at] > self.total * (1 + SLACK):
                raise InvalidProblem(
                    f"mixture: {quoted(self.factors[at].name)} goes up to {self.highs[at]:g}, but "
                    f"the total is {self.total:g}; set total, or give both in the same unit."
                )
        least, most = float(sums @ self.lows), float(sums @ self.highs)
        if not least * (1 + SLACK) < self.total < most * (1 - SLACK):
            raise InvalidProblem(
                f"mixture: the components' ranges allow totals from {least:g} to {most:g}, which "
                f"leaves no choice of blends at {self.total:g}."
            )

    def _check_at_most(self) -> None:
        if self.at_most is None:
            return
        lows, highs = self.lows[list(self.components)], self.highs[list(self.components)]
        if (always := np.count_nonzero(lows)) > self.at_most:
            raise InvalidProblem(
                f"mixture.at_most: {always} components have a low above 0, and so are in every "
                "run; let them start at 0, or raise it."
            )
        most = (
            highs[lows > 0].sum() + np.sort(highs[lows == 0])[::-1][: self.at_most - always].sum()
        )
        if most < self.total * (1 - SLACK):
            raise InvalidProblem(
                f"mixture.at_most: with {self.at_most}, the components' ranges allow a total of "
                f"only {most:g}, not {self.total:g}."
            )


def chord(room: Floats, rates: Floats) -> tuple[Floats, Floats]:
    """Return where a line enters and leaves a polytope: the range of t with t·rates ≤ room.

    Along the last axis, `room` has the slack in each of the polytope's inequalities, and `rates`
    how fast a step along the line uses it up.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        ends = np.maximum(room, 0) / rates
    low = np.where(rates < -1e-12, ends, -np.inf).max(axis=-1)
    return low, np.where(rates > 1e-12, ends, np.inf).min(axis=-1)


def _interior_point(matrix: Floats, bounds: Floats) -> tuple[Floats | None, Flags]:
    """Find a point in the relative interior of matrix·x ≤ bounds, or None if that set is empty.

    Also return a mask of the rows that hold as equalities throughout the set.
    """
    from scipy.optimize import linprog  # slow to load, and only a region needs it

    is_tight, points = np.ones(len(bounds), dtype=bool), []
    while is_tight.any():
        slacks = np.eye(len(bounds))[:, is_tight]
        answer = linprog(  # type: ignore[call-overload]  # the stubs lack a list of bounds
            np.append(np.zeros(matrix.shape[1]), -np.ones(slacks.shape[1])),
            A_ub=np.hstack([matrix, slacks]),
            b_ub=bounds,
            bounds=[(None, None)] * matrix.shape[1] + [(0, 0.02)] * slacks.shape[1],
        )
        if not answer.success or answer.x is None:
            return None, is_tight
        points.append(answer.x[: matrix.shape[1]])
        is_loose = bounds - matrix @ points[-1] > 1e-7
        if not (is_loose & is_tight).any():
            break
        is_tight &= ~is_loose
    return np.mean(points, axis=0), is_tight
