import math

import numpy as np
import pytest
from scipy import stats

from solvers.numerics.intervals import simultaneous_multiplier, sub_gaussian_multiplier
from solvers.numerics.least_squares import Fit


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_a_weighted_fit_solves_the_normal_equations(rng):
    rows, rewards, variances = rng.normal(size=(30, 4)), rng.normal(size=30), rng.uniform(1, 9, 30)
    fit = Fit(rows, rewards, variances)
    inverse = np.linalg.inv(rows.T / variances @ rows)
    theta = inverse @ (rows.T / variances) @ rewards
    assert fit.theta == pytest.approx(theta)
    assert fit.covariance_root @ fit.covariance_root.T == pytest.approx(inverse)
    assert fit.variances(rows) == pytest.approx(np.diag(rows @ inverse @ rows.T))
    assert fit.residual_sigma**2 == pytest.approx(
        np.sum((rewards - rows @ theta) ** 2 / variances) / 26
    )


def test_a_singular_fit_is_the_pseudo_inverses_and_predicts_only_its_span(rng):
    basis = rng.normal(size=(2, 4)) * [1, 10, 100, 0]
    rows, rewards = rng.normal(size=(9, 2)) @ basis, rng.normal(size=9)
    fit = Fit(rows, rewards)
    assert (fit.rank, fit.degrees_of_freedom) == (2, 7)
    assert fit.theta == pytest.approx(np.linalg.pinv(rows) @ rewards)
    assert fit.covariance_root @ fit.covariance_root.T == pytest.approx(
        np.linalg.pinv(rows.T @ rows, hermitian=True)
    )
    means = fit.means(np.array([basis[0], [1, 0, 0, 0], basis[0] + [0, 0, 0, 1e-12]]))
    assert means[0] == pytest.approx(basis[0] @ fit.theta)
    assert np.isnan(means[1:]).all()


def test_units_do_not_change_the_predictions(rng):
    rows, rewards = rng.normal(size=(20, 3)), rng.normal(size=20)
    raw = rows * [1e-9, 1, 1e9]
    assert Fit(raw, rewards).means(raw) == pytest.approx(Fit(rows, rewards).means(rows))


def test_a_saturated_fit_has_no_sigma():
    assert Fit(np.eye(3), np.ones(3)).residual_sigma is None


def test_multipliers_match_their_closed_forms():
    assert sub_gaussian_multiplier(5, 0.05) == pytest.approx(math.sqrt(2 * math.log(200)))
    # Student's t with one degree of freedom is the Cauchy distribution.
    assert simultaneous_multiplier(5, 500, 0.05, 1) == pytest.approx(
        min(1 / math.tan(math.pi * 0.005), math.sqrt(500 * stats.f.isf(0.05, 500, 1)))
    )
    # With two degrees of freedom, χ² is exponential.
    assert simultaneous_multiplier(10**6, 2, 0.05, math.inf) == pytest.approx(
        math.sqrt(2 * math.log(20))
    )
    assert simultaneous_multiplier(10**6, 3, 0.05, 7) == pytest.approx(
        math.sqrt(3 * stats.f.isf(0.05, 3, 7))
    )


@pytest.mark.parametrize("sigma_is_known", [True, False])
def test_intervals_hold_for_all_arms_at_once(rng, sigma_is_known):
    arms, theta = rng.normal(size=(40, 10)), rng.normal(size=10)
    misses = 0
    for _ in range(400):
        fit = Fit(arms[:12], arms[:12] @ theta + rng.normal(size=12))
        sigma, degrees = (1, math.inf) if sigma_is_known else (fit.residual_sigma, 2)
        widths = (
            sigma * np.sqrt(fit.variances(arms)) * simultaneous_multiplier(40, 10, 0.05, degrees)
        )
        misses += (np.abs(fit.means(arms) - arms @ theta) > widths).any()
    assert misses <= 0.05 * 400
