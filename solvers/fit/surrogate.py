"""Fits one response by a Gaussian process, the surrogate model of Bayesian optimisation."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from solvers.fit.desirability import merit
from solvers.fit.fitted import Explained
from solvers.fit.gaussian_process import Coding, Kernel, Observed, Posterior, likeliest_kernel
from solvers.fit.scales import DISTRIBUTIONS, PLAIN, Scale, yeo_johnson
from solvers.fit.surface import Surface
from solvers.numerics.arrays import Floats, Ints, largest
from solvers.requests.analysis_spec import AnalysisSpec
from solvers.requests.results import Results
from solvers.space.blocks import combined
from solvers.space.pool import Pool

_MOST_TUNING_RUNS = 240  # that the kernel is chosen by; the fit then takes them all
_SUSPECT, _WILD = 2.5, 12  # standard errors from what the other runs predict
_FEWEST_JUDGES = 10
_PREDICTED_AT_ONCE = 2000
TAIL_DEGREES = 3
"""The degrees of freedom of the t distribution behind a surrogate's intervals. The tails are heavy
as the kernel is an estimate, and the runs went to the edge of what is known. The number was chosen
by how often the intervals missed in simulated searches."""
_POWERS = (1.0, 1.5, 2.0)  # of Yeo and Johnson, when more is better


def coding_of(pool: Pool) -> Coding:
    """Return how a pool's points map to a Gaussian process's inputs.

    The inputs are the factors that its model uses, or its vectors' columns.
    """
    if pool.factorial is None:
        lows, highs = pool.vectors.min(axis=0).astype(float), pool.vectors.max(axis=0)
        half_widths = np.where(highs > lows, highs / 2 - lows / 2, 1)
        return Coding(list(range(len(lows))), [], lows / 2 + highs / 2, half_widths)
    model, factors = pool.factorial.model, pool.factors
    used = sorted({*model.used, *model.components}) or list(range(len(factors)))
    numbers = [at for at in used if factors[at].is_numeric]
    return Coding(
        numbers,
        [at for at in used if at not in numbers],
        np.array([factors[at].middle for at in numbers]),
        np.array([factors[at].half_width for at in numbers]),
    )


def in_chunks(points: Floats) -> list[Floats]:
    """Split points into chunks, so that a chunk's covariances with the runs fit in memory."""
    return np.array_split(points, 1 + len(points) // _PREDICTED_AT_ONCE)


class Surrogate(Surface):
    """A Gaussian process fitted to one response, to guide a search for the best settings.

    Its intervals are pointwise credible intervals. The response is first transformed by `warp`,
    which compresses very bad results if that fits better, so that they do not dominate the fit.
    """

    method = "gaussian_process"

    def __init__(self, spec: AnalysisSpec, results: Results, name: str) -> None:
        super().__init__(spec, results, name)
        self.scale, self.coding = self.stated_scale(), coding_of(self.pool)
        self.points = results.runs.points(self.pool)[self.which]
        blocks = [own[self.which] for own in results.blocks.values()]
        observed = Observed(
            self.coding.of(self.points),
            self.responses,
            np.maximum(np.median(self.weights) / self.weights, 1e-3),
            combined(*blocks) if blocks else None,
        )
        self.warp, kernel, self._warped = self._likeliest(observed)
        self.posterior = Posterior.after(kernel, self._warped)
        self.noise = math.sqrt(kernel.noise + (kernel.block_noise if blocks else 0))
        """The standard deviation of one run's noise, on the warped scale."""
        self._limits = DISTRIBUTIONS[spec.family].limits
        if self.is_percent and 0 <= self.responses.min() <= self.responses.max() <= 100:
            self._limits = (0, 100)
        self.residuals = self.responses - self.means(self.points)
        self.degrees_of_freedom = len(self.which) - 1
        self.sigma = self._on_the_scale(kernel.noise)
        self.block_sigma = self._on_the_scale(kernel.block_noise) if blocks else None
        self.explained = self._explained()

    def means(self, points: Floats) -> Floats:
        middles = [self.posterior.means(inputs) for inputs in in_chunks(self.coding.of(points))]
        return self._mean(np.concatenate(middles))

    def intervals(self, points: Floats, count: float) -> Floats:
        return self._intervals(points, 0)

    def forecasts(self, points: Floats) -> Floats:
        """Return a prediction interval for one more run at each point: mean, lower and upper."""
        return self._intervals(points, self.noise)

    def outliers(self) -> tuple[Ints, Floats]:
        """Return at most one outlier, the worst-fitting run: its position and its t statistic.

        The kernel is refitted without that run before the test, so that the run cannot mask itself.
        """
        scores = self.posterior.left_out()[1]
        run, tuning = np.abs(scores).argmax(axis=0, keepdims=True), self._tuning_runs()
        if abs(scores[run[0]]) > _SUSPECT and len(scores) >= _FEWEST_JUDGES:
            kernel, _ = likeliest_kernel(self.coding, self._warped.some(np.setdiff1d(tuning, run)))
            scores = Posterior.after(kernel, self._warped).left_out()[1]
            if abs(scores[run[0]]) > _WILD:
                return run, scores[run]
        return run[:0], scores[:0]

    def in_own_units(self, warped: Floats) -> Floats:
        """Transform values on the fitted scale back to the response's units and limits."""
        return np.asarray(np.clip(self.warp.back(warped), *self._limits))

    def _mean(self, middles: Floats) -> Floats:
        return np.asarray(np.clip(self.warp.mean(middles, self.noise), *self._limits))

    def _intervals(self, points: Floats, noise: float) -> Floats:
        found = [self.posterior.at(inputs) for inputs in in_chunks(self.coding.of(points))]
        middles, errors = (np.concatenate(part).ravel() for part in zip(*found, strict=True))
        widths = np.hypot(errors, noise) * -stdtrit(TAIL_DEGREES, self.spec.delta / 2)
        back = self.in_own_units if noise else self._mean
        return np.column_stack(
            [self._mean(middles), back(middles - widths), back(middles + widths)]
        )

    def _likeliest(self, observed: Observed) -> tuple[Scale, Kernel, Observed]:
        """Choose the response transform and the kernel that together fit the results best.

        Return the transform, the kernel and the transformed training data.
        """
        runs, tried = self._tuning_runs(), []
        for warp in self._warps():
            warped = replace(observed, results=warp.forward(self.responses))
            kernel, density = likeliest_kernel(self.coding, warped.some(runs))
            tried.append(
                (density + warp.log_slope(self.responses[runs]).sum(), warp, kernel, warped)
            )
        return max(tried, key=lambda each: each[0])[1:]

    def _tuning_runs(self) -> Ints:
        """Return the indices of the runs on which the kernel's hyperparameters are fitted.

        That is all of them, or if there are too many, the best ones and an evenly spaced sample.
        """
        count, half = len(self.which), _MOST_TUNING_RUNS // 2
        if count <= _MOST_TUNING_RUNS:
            return np.arange(count)
        best = largest(merit(self.responses, self.goal), half)
        return np.union1d(best, np.linspace(0, count - 1, half).astype(int))

    def _warps(self) -> list[Scale]:
        results, scales = self.responses, [self.scale]
        if self.spec.stated_transform is None and np.ptp(results):
            powers = {"max": _POWERS, "min": [2 - power for power in _POWERS]}
            middle = float(np.median(results))
            spread = float(np.abs(results - middle).mean())
            scales = [yeo_johnson(p, middle, spread) for p in powers.get(str(self.goal), (0, 1, 2))]
        return [_standardised(scale, results) for scale in scales]

    def _on_the_scale(self, variance: float) -> float:
        """Convert a noise variance of the Gaussian process to a standard deviation for the user.

        The result is on the scale of the request's transform. With no such transform, it is in the
        response's own units, near the median result.
        """
        middle = np.median(self.warp.forward(self.responses))
        if self.scale is not PLAIN:
            return math.sqrt(variance) * float(self.scale.forward(self.responses).std())
        return float(np.ptp(self.warp.back(middle + np.array([-1, 1]) * math.sqrt(variance))) / 2)

    def _explained(self) -> Explained:
        stated, warped = self.scale.forward, self.warp.forward(self.responses)
        fitted = self.warp.back(self.posterior.means(self.posterior.inputs))
        by_others = self.warp.back(warped - self.posterior.left_out()[0])
        results = stated(self.responses)
        explained, predicted = (
            float(1 - np.mean((results - stated(own)) ** 2) / results.var())
            for own in (fitted, by_others)
        )
        return Explained(explained, predicted=predicted)


def _standardised(scale: Scale, results: Floats) -> Scale:
    """Return the same scale, shifted and stretched to give these results mean 0 and variance 1."""
    scaled = scale.forward(results)
    middle, spread = float(scaled.mean()), float(scaled.std()) or 1.0
    return Scale(
        scale.name,
        lambda y: (scale.forward(y) - middle) / spread,
        lambda z: scale.back(middle + spread * z),
        lambda y: scale.log_slope(y) - math.log(spread),
    )
