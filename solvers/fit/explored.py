"""The region that the runs cover. A prediction outside it is an extrapolation."""

import math

import numpy as np

from solvers.numerics.arrays import Flags, Floats, row_blocks, squared_norms
from solvers.space.factors import Values
from solvers.space.pool import Factorial

_SLACK = 0.1  # of the runs' half range: a level of 200 that came out as 199 was still run
_THIN = 0.2  # an eigenvalue of the settings' correlations; that of two factors with ρ = 0.8
_SAMPLED = 5000


class ExploredRegion:
    """The region that the runs cover, outside which a prediction is an extrapolation.

    A point is inside if its numeric settings are within the runs' ranges, its categories were run,
    and it keeps any near-linear relation among the runs' settings, such as a constant sum.

    With `is_round`, a point must also be no farther from the runs' centre than the farthest run.
    That excludes the corners of a composite or Box–Behnken design, but not those that a fractional
    factorial skips.
    """

    def __init__(self, factorial: Factorial, settings: Values, is_round: bool = False) -> None:
        model, factors = factorial.model, factorial.model.factors
        # A table's other columns only describe its rows.
        checked = model.used if factorial.candidates.is_table else range(len(factors))
        self._numeric = [at for at in checked if factors[at].is_numeric]
        self._seen = {at: np.unique(settings[:, at]) for at in checked if at not in self._numeric}
        self.lows, self.highs = settings.min(axis=0), settings.max(axis=0)
        least = [1e-8 * factor.half_width for factor in factors]
        self._half_ranges = np.maximum((self.highs - self.lows) / 2, least)

        drawn = np.random.default_rng(0).integers(len(settings), size=_SAMPLED)
        sample = settings[drawn] if len(settings) > _SAMPLED else settings
        # One component is left out, as the region already keeps a mixture to its total.
        related = [
            at
            for at in model.used
            if at in self._numeric and at not in model.components[-1:]
            if np.ptp(sample[:, at])
        ]
        thin = _thin_directions(sample[:, related] / self._half_ranges[related])
        directions = np.zeros((len(thin), len(factors)))
        directions[:, related] = thin / self._half_ranges[related]
        self.matrix: Floats = np.vstack([directions, -directions])
        """matrix·settings ≤ bounds, in every run."""
        self.bounds: Floats = (settings @ self.matrix.T).max(axis=0)

        self.centre = (self.lows + self.highs) / 2
        is_varied = np.isin(
            np.arange(len(factors)), [at for at in model.used if at in self._numeric]
        )
        is_varied &= self.highs > self.lows
        self.units = np.where(is_varied, self._half_ranges, np.inf)
        self.radius = math.inf
        if is_round:
            farthest = max(self.distances(settings[block]).max() for block in row_blocks(settings))
            if farthest * (1 + _SLACK / 2) < math.sqrt(is_varied.sum()):
                self.radius = float(farthest)

    def distances(self, values: Values) -> Floats:
        """Return the distance of each row of settings from the centre of the runs.

        Each factor is measured in units of half its range in the runs.
        """
        return np.sqrt(squared_norms((values - self.centre) / self.units))

    def excludes(self, values: Values) -> Flags:
        """Return whether each row of settings lies outside the region that the runs cover."""
        room, numeric = _SLACK * self._half_ranges, self._numeric
        past = (values < self.lows - room) | (values > self.highs + room)
        outside: Flags = past[:, numeric].any(axis=1)
        outside |= (values @ self.matrix.T > self.bounds + _SLACK).any(axis=1)
        if self.radius < math.inf:
            outside |= self.distances(values) > self.radius * (1 + _SLACK / 2)
        for at, seen in self._seen.items():
            outside |= ~np.isin(values[:, at], seen)
        return outside


def _thin_directions(coded: Floats) -> Floats:
    """Return the directions in which the runs hardly vary, as rows of length 1."""
    centred = coded - coded.mean(axis=0)
    gram = centred.T @ centred
    spreads = np.sqrt(gram.diagonal())
    sizes, axes = np.linalg.eigh(gram / np.outer(spreads, spreads))
    thin = axes[:, sizes < _THIN].T / spreads
    return np.asarray(thin / np.linalg.norm(thin, axis=1, keepdims=True))
