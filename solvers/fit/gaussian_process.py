"""A Gaussian process: a prior over smooth functions, and what runs teach it.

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
    """How points become inputs: first the numbers, scaled to ±1, and then the categories."""

    numbers: list[int]
    categories: list[int]
    middles: Floats
    half_widths: Floats

    def __len__(self) -> int:
        return len(self.numbers) + len(self.categories)

    def of(self, points: Floats) -> Floats:
        numbers = (points[:, self.numbers] - self.middles) / self.half_widths
        return np.hstack([numbers, points[:, self.categories]])


@dataclass(frozen=True)
class Kernel:
    """The covariance of the function's values, and the variances of what disturbs a run."""

    numbers: int  # how many of the inputs are
    slopes: Floats  # a
    nearness: Floats  # w, which is 1 over the square of a length scale
    bends: float  # b
    rest: float  # c
    noise: float
    block_noise: float

    @classmethod
    def of(cls, coding: Coding, logs: Floats | None = None) -> "Kernel":
        """`logs` are those of b, c, the noises, a common a and w, and each input's shares of them.

        Without them, it is the kernel that is expected before any run.
        """
        values = np.exp(_prior(len(coding))[0] if logs is None else logs)
        bends, rest, noise, block_noise, slope, nearness = values[:6].tolist()
        slopes, nearnesses = np.split(values[6:], 2)
        own = slope * slopes, nearness * nearnesses
        return cls(len(coding.numbers), *own, bends, rest, noise, block_noise)

    @property
    def jitter(self) -> float:
        size = 100 + self.slopes.sum() + self.bends * len(self.slopes) ** 2 + self.rest
        return _JITTER * float(size)

    def __call__(self, first: Floats, second: Floats) -> Floats:
        weighted, plain, distances = self.parts(first, second)
        return 1 + weighted + self.bends * plain**2 + self.rest * _matern(distances)

    def diagonal(self, inputs: Floats) -> Floats:
        own = inputs**2
        own[:, self.numbers :] = 0.5
        return np.asarray(1 + own @ self.slopes + self.bends * own.sum(axis=1) ** 2 + self.rest)

    def parts(self, first: Floats, second: Floats) -> tuple[Floats, Floats, Floats]:
        """Return Σ aᵢ·lᵢ, Σ lᵢ and √(5·Σ wᵢ·dᵢ²), for each pair of rows."""
        count = self.numbers
        one, other, nearness = first[:, :count], second[:, :count], self.nearness[:count]
        weighted, plain = one * self.slopes[:count] @ other.T, one @ other.T
        squares = (one**2 @ nearness)[:, None] + other**2 @ nearness - 2 * one * nearness @ other.T
        for at in range(count, first.shape[1]):
            is_same = first[:, at, None] == second[:, at]
            weighted += self.slopes[at] / 2 * is_same
            plain += is_same / 2
            squares += self.nearness[at] * ~is_same
        return weighted, plain, np.sqrt(5 * np.maximum(squares, 0))


@dataclass(frozen=True)
class Observed:
    """Each array has an entry for each run."""

    inputs: Floats
    results: Floats
    variances: Floats  # of the noise, relative to a typical run's
    blocks: Ints | None

    def some(self, runs: Ints) -> "Observed":
        blocks = None if self.blocks is None else self.blocks[runs]
        return Observed(self.inputs[runs], self.results[runs], self.variances[runs], blocks)

    @cached_property
    def shares_block(self) -> Floats:
        blocks = self.blocks
        return np.zeros((1, 1)) if blocks is None else (blocks[:, None] == blocks).astype(float)

    def disturbances(self, kernel: Kernel) -> Floats:
        own = kernel.noise * self.variances + kernel.jitter
        return np.diag(own) + kernel.block_noise * self.shares_block


@dataclass(frozen=True)
class Posterior:
    """What is believed of the function after some runs, in each of several imagined futures.

    With L·Lᵀ the runs' covariance, the scores are s = L⁻¹y. The mean at x is sᵀ·L⁻¹·k(runs, x).
    """

    kernel: Kernel
    inputs: Floats
    root: Floats  # L
    scores: Floats  # a column for each future

    @classmethod
    def before_any_run(cls, coding: Coding) -> "Posterior":
        nothing = np.zeros((0, len(coding)))
        return cls(Kernel.of(coding), nothing, np.zeros((0, 0)), np.zeros((0, 1)))

    @classmethod
    def after(cls, kernel: Kernel, observed: Observed) -> "Posterior":
        inputs = observed.inputs
        root = cholesky(kernel(inputs, inputs) + observed.disturbances(kernel), lower=True)
        scores = solve_triangular(root, observed.results[:, None], lower=True)
        return cls(kernel, inputs, np.asarray(root, float), np.asarray(scores, float))

    def at(self, inputs: Floats) -> tuple[Floats, Floats]:
        """Return each row's mean in each future, and its standard deviation."""
        whitened = self._whitened(inputs)
        variances = self.kernel.diagonal(inputs) - squared_norms(whitened.T)
        return whitened.T @ self.scores, np.sqrt(np.maximum(variances, 1e-12))

    def means(self, inputs: Floats) -> Floats:
        """In the first future. It is quicker than `at`."""
        return self.kernel(inputs, self.inputs) @ self._weights

    def covariance(self, first: Floats, second: Floats) -> Floats:
        return self.kernel(first, second) - self._whitened(first).T @ self._whitened(second)

    def with_pending(self, inputs: Floats, surprises: Floats) -> "Posterior":
        """Add runs that have no result yet, with a standard normal surprise in each future."""
        known, whitened = len(self.inputs), self._whitened(inputs)
        noise = self.kernel.noise + 10 * self.kernel.jitter
        own = self.covariance(inputs, inputs) + noise * np.eye(len(inputs))
        root = np.pad(self.root, (0, len(inputs)))
        root[known:] = np.hstack([whitened.T, cholesky(own, lower=True)])
        scores = np.broadcast_to(self.scores, (known, surprises.shape[1]))
        every = np.vstack([self.inputs, inputs])
        return Posterior(self.kernel, every, root, np.vstack([scores, surprises]))

    def left_out(self) -> tuple[Floats, Floats]:
        """Return each run's residual when the others predict it, plain and in standard errors."""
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
    """Return the kernel of highest posterior density, and the log of that density."""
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
    """Return the mean and the standard deviation of each of a kernel's logs."""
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
    """Return −log likelihood, and its slope in each log: ½·tr((K⁻¹ − ααᵀ)·∂K), with α = K⁻¹y."""
    inputs, count = observed.inputs, kernel.numbers
    weighted, plain, distances = kernel.parts(inputs, inputs)
    bends, rest = kernel.bends * plain**2, kernel.rest * _matern(distances)
    root = cholesky(1 + weighted + bends + rest + observed.disturbances(kernel), lower=True)
    inverse = cho_solve((root, True), np.eye(len(root)))
    alpha = inverse @ observed.results
    pull = (inverse - np.outer(alpha, alpha)) / 2
    stretch = pull * (1 + distances) * np.exp(-distances) * (-5 / 6 * kernel.rest)
    numbers, is_same = inputs[:, :count], [own[:, None] == own for own in inputs.T[count:]]
    slopes = kernel.slopes * np.append(
        np.vecdot(numbers.T, numbers.T @ pull), [pull[own].sum() / 2 for own in is_same]
    )
    nearness = kernel.nearness * np.append(
        2 * (stretch.sum(axis=0) @ numbers**2 - np.vecdot(numbers.T, numbers.T @ stretch)),
        [stretch[~own].sum() for own in is_same],
    )
    common = [
        np.vdot(pull, bends),
        np.vdot(pull, rest),
        kernel.noise * pull.diagonal() @ observed.variances,
        kernel.block_noise * np.sum(pull * observed.shares_block),
        slopes.sum(),
        nearness.sum(),
    ]
    misfit = float(observed.results @ alpha / 2 + np.log(root.diagonal()).sum())
    return misfit, np.concatenate([common, slopes, nearness])
