"""Gaussian process regression: the kernel, the choice of its parameters, and the posterior.

The function is a sum of a level, a slope in each input, their pairs and squares, and a smooth rest:

    k(x, z) = 1 + Σ aᵢ·lᵢ + b·(Σ lᵢ)² + c·Matérn₅/₂(√Σ wᵢ·dᵢ²)

For a number, lᵢ = xᵢzᵢ and dᵢ = xᵢ − zᵢ. For a category, lᵢ = ½ and dᵢ = 0 where the levels are the
same, and lᵢ = 0 and dᵢ = 1 where they differ. Results must have about mean 0 and variance 1.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular

from solvers.numerics.arrays import Floats, Ints, squared_norms

_JITTER = 1e-11  # of the function's variance: a noise that keeps the runs' covariance invertible
_MOST_STEPS = 60
_MANY_INPUTS = 20  # beyond, a few runs cannot tell which of them matter


@dataclass(frozen=True)
class Coding:
    """Maps settings to a Gaussian process's inputs: numbers scaled to ±1, and then categories."""

    numbers: list[int]
    categories: list[int]
    middles: Floats
    half_widths: Floats

    def __len__(self) -> int:
        return len(self.numbers) + len(self.categories)

    def of(self, points: Floats) -> Floats:
        """Return the inputs for these rows of settings."""
        numbers = (points[:, self.numbers] - self.middles) / self.half_widths
        return np.hstack([numbers, points[:, self.categories]])


@dataclass(frozen=True)
class Kernel:
    """A Gaussian process's covariance function, with the variances of run and block noise.

    It is the sum of a constant, a linear, a quadratic and a Matérn 5/2 kernel. The letters beside
    the fields refer to the formula at the top of this module.
    """

    numbers: int  # how many of the inputs are numeric
    slopes: Floats  # a
    decays: Floats  # w, which is 1 over the square of a length scale
    quadratic: float  # b
    rest: float  # c
    noise: float
    block_noise: float

    @classmethod
    def of(cls, coding: Coding, logs: Floats | None = None) -> "Kernel":
        """Build a kernel from the logarithms of its parameters, by default their prior means.

        The order in `logs` is `quadratic`, `rest`, `noise`, `block_noise`, a common slope, a common
        decay, each input's multiplier of that slope, and each input's multiplier of that decay.
        """
        values = np.exp(_prior(len(coding))[0] if logs is None else logs)
        quadratic, rest, noise, block_noise, slope, decay = values[:6].tolist()
        slopes, decay_shares = np.split(values[6:], 2)
        own = slope * slopes, decay * decay_shares
        return cls(len(coding.numbers), *own, quadratic, rest, noise, block_noise)

    @property
    def jitter(self) -> float:
        """A tiny variance added to each run, which keeps the covariance matrix invertible."""
        size = 100 + self.slopes.sum() + self.quadratic * len(self.slopes) ** 2 + self.rest
        return _JITTER * float(size)

    def __call__(self, first: Floats, second: Floats) -> Floats:
        weighted, plain, distances = self.parts(first, second)
        return 1 + weighted + self.quadratic * plain**2 + self.rest * _matern(distances)

    def diagonal(self, inputs: Floats) -> Floats:
        """Return the prior variance of the function at each row of inputs."""
        own = inputs**2
        own[:, self.numbers :] = 0.5
        return np.asarray(1 + own @ self.slopes + self.quadratic * own.sum(axis=1) ** 2 + self.rest)

    def parts(self, first: Floats, second: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the three sums that the kernel is built from, for each pair of rows.

        They are the weighted inner product Σ aᵢ·lᵢ, the plain inner product Σ lᵢ, and the scaled
        distance √(5·Σ wᵢ·dᵢ²).
        """
        count = self.numbers
        one, other, decays = first[:, :count], second[:, :count], self.decays[:count]
        weighted, plain = one * self.slopes[:count] @ other.T, one @ other.T
        squares = (one**2 @ decays)[:, None] + other**2 @ decays - 2 * one * decays @ other.T
        for at in range(count, first.shape[1]):
            is_same = first[:, at, None] == second[:, at]
            weighted += self.slopes[at] / 2 * is_same
            plain += is_same / 2
            squares += self.decays[at] * ~is_same
        return weighted, plain, np.sqrt(5 * np.maximum(squares, 0))


@dataclass(frozen=True)
class Observed:
    """A Gaussian process's training data: each run's inputs, result, noise variance and block."""

    inputs: Floats
    results: Floats
    variances: Floats  # of the noise, relative to a typical run's
    blocks: Ints | None

    def some(self, runs: Ints) -> "Observed":
        """Return the training data of only these runs."""
        blocks = None if self.blocks is None else self.blocks[runs]
        return Observed(self.inputs[runs], self.results[runs], self.variances[runs], blocks)

    @cached_property
    def shares_block(self) -> Floats:
        """A matrix with 1 where two runs are in the same block, and 0 elsewhere."""
        blocks = self.blocks
        return np.zeros((1, 1)) if blocks is None else (blocks[:, None] == blocks).astype(float)

    def noise_covariance(self, kernel: Kernel) -> Floats:
        """Return the covariance matrix of the runs' noise, with their shared block effects."""
        own = kernel.noise * self.variances + kernel.jitter
        return np.diag(own) + kernel.block_noise * self.shares_block


@dataclass(frozen=True)
class Posterior:
    """A Gaussian process's posterior, given the runs so far.

    Runs that have no result yet can be given several sets of simulated results, called fantasies.
    Each fantasy has its own posterior mean, and all share one covariance.
    """

    kernel: Kernel
    inputs: Floats
    root: Floats  # L
    scores: Floats  # a column for each fantasy

    @classmethod
    def before_any_run(cls, coding: Coding) -> "Posterior":
        """Return the prior: the posterior with no data, under the default kernel."""
        nothing = np.zeros((0, len(coding)))
        return cls(Kernel.of(coding), nothing, np.zeros((0, 0)), np.zeros((0, 1)))

    @classmethod
    def after(cls, kernel: Kernel, observed: Observed) -> "Posterior":
        """Return the posterior under this kernel, given the observed runs."""
        inputs = observed.inputs
        root = cholesky(kernel(inputs, inputs) + observed.noise_covariance(kernel), lower=True)
        scores = solve_triangular(root, observed.results[:, None], lower=True)
        return cls(kernel, inputs, np.asarray(root, float), np.asarray(scores, float))

    def at(self, inputs: Floats) -> tuple[Floats, Floats]:
        """Return the posterior means and standard deviations at these rows of inputs.

        The means have a column for each fantasy (a set of simulated results for pending runs).
        """
        whitened = self._whitened(inputs)
        variances = self.kernel.diagonal(inputs) - squared_norms(whitened.T)
        return whitened.T @ self.scores, np.sqrt(np.maximum(variances, 1e-12))

    def means(self, inputs: Floats) -> Floats:
        """Return the posterior mean at each row of inputs, without the cost of its uncertainty.

        If pending runs have several sets of simulated results, the first set is used.
        """
        return self.kernel(inputs, self.inputs) @ self._weights

    def covariance(self, first: Floats, second: Floats) -> Floats:
        """Return the posterior covariance of the function between two sets of inputs."""
        return self.kernel(first, second) - self._whitened(first).T @ self._whitened(second)

    def with_pending(self, inputs: Floats, surprises: Floats) -> "Posterior":
        """Return the posterior after adding runs that have no result yet, with simulated results.

        `surprises` holds the standard normal draws behind those results: a row for each new run,
        and a column for each simulation.
        """
        known, whitened = len(self.inputs), self._whitened(inputs)
        noise = self.kernel.noise + 10 * self.kernel.jitter
        own = self.covariance(inputs, inputs) + noise * np.eye(len(inputs))
        root = np.pad(self.root, (0, len(inputs)))
        root[known:] = np.hstack([whitened.T, cholesky(own, lower=True)])
        scores = np.broadcast_to(self.scores, (known, surprises.shape[1]))
        every = np.vstack([self.inputs, inputs])
        return Posterior(self.kernel, every, root, np.vstack([scores, surprises]))

    def left_out(self) -> tuple[Floats, Floats]:
        """Return the runs' leave-one-out residuals, and the same divided by standard errors."""
        precisions = cho_solve((self.root, True), np.eye(len(self.root))).diagonal()
        return self._weights / precisions, self._weights / np.sqrt(precisions)

    @cached_property
    def _weights(self) -> Floats:
        return np.asarray(solve_triangular(self.root.T, self.scores[:, 0]), dtype=float)

    def _whitened(self, inputs: Floats) -> Floats:
        between = self.kernel(inputs, self.inputs).T
        found = solve_triangular(self.root, between, lower=True, check_finite=False)
        return np.asarray(found, dtype=float)


def likeliest_kernel(coding: Coding, observed: Observed) -> tuple[Kernel, float]:
    """Return the maximum a posteriori kernel for these runs, and its log posterior density."""
    from scipy.optimize import minimize  # slow to load

    middles, spreads = _prior(len(coding))

    def loss(scores: Floats) -> tuple[float, Floats]:
        misfit, slopes = _misfit(Kernel.of(coding, middles + spreads * scores), observed)
        return misfit + float(scores @ scores) / 2, spreads * slopes + scores

    found = minimize(
        loss,
        np.zeros(len(middles)),
        jac=True,
        method="L-BFGS-B",
        bounds=[(-7, 7)] * 5 + [(-6, 3)] * (len(middles) - 5),
        options={"maxiter": _MOST_STEPS, "ftol": 1e-5},
    )
    return Kernel.of(coding, middles + spreads * found.x), -float(found.fun)


def _prior(inputs: int) -> tuple[Floats, Floats]:
    """Return the prior mean and standard deviation of the logarithm of each kernel parameter."""
    own = min(1, math.sqrt(_MANY_INPUTS / inputs))
    common = [
        (0.8 / inputs**2, 1.5),
        (0.6, 1.2),
        (0.03, 2.5),
        (0.03, 1.5),
        (0.6 / inputs, 1.2),
        (3 / inputs, 1.2),
    ]
    typical, spreads = np.array([*common, *[(1, own)] * inputs, *[(1, 1.3 * own)] * inputs]).T
    return np.log(typical), spreads


def _matern(distances: Floats) -> Floats:
    return (1 + distances * (1 + distances / 3)) * np.exp(-distances)


def _misfit(kernel: Kernel, observed: Observed) -> tuple[float, Floats]:
    """Return the negative log marginal likelihood, and its gradient in the parameters' logs.

    Each derivative is ½·tr((K⁻¹ − ααᵀ)·∂K), where K is the runs' covariance matrix, y their results
    and α = K⁻¹y.
    """
    inputs, count = observed.inputs, kernel.numbers
    weighted, plain, distances = kernel.parts(inputs, inputs)
    quadratic, rest = kernel.quadratic * plain**2, kernel.rest * _matern(distances)
    root = cholesky(1 + weighted + quadratic + rest + observed.noise_covariance(kernel), lower=True)
    inverse = cho_solve((root, True), np.eye(len(root)))
    alpha = inverse @ observed.results
    pull = (inverse - np.outer(alpha, alpha)) / 2
    stretch = pull * (1 + distances) * np.exp(-distances) * (-5 / 6 * kernel.rest)
    numbers, is_same = inputs[:, :count], [own[:, None] == own for own in inputs.T[count:]]
    slopes = kernel.slopes * np.append(
        np.vecdot(numbers.T, numbers.T @ pull), [pull[own].sum() / 2 for own in is_same]
    )
    decays = kernel.decays * np.append(
        2 * (stretch.sum(axis=0) @ numbers**2 - np.vecdot(numbers.T, numbers.T @ stretch)),
        [stretch[~own].sum() for own in is_same],
    )
    common = [
        np.vdot(pull, quadratic),
        np.vdot(pull, rest),
        kernel.noise * pull.diagonal() @ observed.variances,
        kernel.block_noise * np.sum(pull * observed.shares_block),
        slopes.sum(),
        decays.sum(),
    ]
    misfit = float(observed.results @ alpha / 2 + np.log(root.diagonal()).sum())
    return misfit, np.concatenate([common, slopes, decays])
