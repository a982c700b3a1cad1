"""Every kind of pool solves under every criterion, and what should not matter does not."""

import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from sklearn import datasets

from solvers.criteria.registry import CRITERIA
from solvers.problem import DesignProblem
from solvers.solve import solve_design
from tests.solvers.pools import AWKWARD, gaussian, polynomial
from tests.solvers.reference import dense, equivalence_bound

POOLS = AWKWARD | {
    "wine": lambda seed: datasets.load_wine().data,
    "breast cancer": lambda seed: datasets.load_breast_cancer().data,
    "digits": lambda seed: datasets.load_digits().data,
}
RANKS = {
    "dependent in wild units": 4,
    "dummies with an intercept": 7,
    "fewer arms than columns": 5,
    "one arm": 1,
    "digits": 61,
}


def solve(arms, criterion, **options):
    if criterion == "c":
        options.setdefault("targets", 2 * arms[-1:] - arms[len(arms) // 2])
    return solve_design(DesignProblem(arms, criterion, **options))


@pytest.mark.parametrize(
    ("solver", "criterion"),
    [*(("newton", name) for name in CRITERIA), *(("gradient", name) for name in "DGAI")],
)
@pytest.mark.parametrize("kind", POOLS)
@pytest.mark.slow
def test_solves_certified_within_the_support_bound(kind, solver, criterion):
    arms = POOLS[kind](0)
    result = solve(arms, criterion, solver=solver)
    rank = RANKS.get(kind, arms.shape[1])
    assert (result.status, result.rank) == ("optimal", rank)
    assert 1 - 1e-6 <= result.efficiency <= 1
    assert len(result.support) <= rank * (rank + 1) // 2
    assert result.weights.min() > 0 and result.weights.sum() == pytest.approx(1, abs=1e-12)
    if criterion in "DGAI":
        recomputed = equivalence_bound(arms, dense(result, arms), criterion)
        assert recomputed >= 1 - 1e-6
        assert result.efficiency == pytest.approx(recomputed, abs=2e-7)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(
    "kind",
    ["wild units", "raw cubic", "dummies with an intercept", "heavy tails", "sphere", "wine"],
)
@pytest.mark.slow
def test_the_engines_agree(kind, criterion):
    arms = POOLS[kind](1)
    newton, gradient, conic = (
        solve(arms, criterion, solver=name) for name in ("newton", "gradient", "cvxpy")
    )
    assert conic.status == gradient.status == "optimal"
    assert gradient.value == pytest.approx(newton.value, rel=2e-6, abs=1e-6 * newton.rank)
    assert conic.value == pytest.approx(newton.value, rel=2e-6)
    assert len(conic.support) <= conic.rank * (conic.rank + 1) // 2
    if criterion in "DGAI":
        assert equivalence_bound(arms, dense(conic, arms), criterion) >= 1 - 1e-6


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("seed", range(4))
def test_reordering_or_repeating_arms_keeps_the_value(seed, criterion):
    random = np.random.default_rng(seed)
    arms = gaussian(40 * 3**seed, 3 + seed, seed) * np.exp(random.normal(size=3 + seed))
    options = {"targets": arms[: 1 if criterion == "c" else 9]} if criterion in "Ic" else {}
    shuffled = random.permutation(np.vstack([arms, arms[random.integers(len(arms), size=99)]]))
    expected = solve(arms, criterion, **options).value
    assert solve(shuffled, criterion, **options).value == pytest.approx(expected, rel=2e-6)


@pytest.mark.parametrize("seed", range(5))
def test_a_change_of_coordinates_keeps_the_d_optimal_information(seed):
    arms = gaussian(400, 5, seed)
    change = gaussian(5, 5, seed + 100) * np.logspace(-5, 5, 5)
    plain, changed = solve(arms, "D"), solve(arms @ change, "D")
    matrices = [arms.T * dense(result, arms) @ arms for result in (plain, changed)]
    assert matrices[1] == pytest.approx(matrices[0], abs=1e-5)
    assert changed.value == pytest.approx(plain.value + 2 * np.linalg.slogdet(change)[1])


def test_values_of_a_rank_deficient_pool_are_those_on_its_span():
    arms = AWKWARD["dummies with an intercept"](0)
    result = solve(arms, "A")
    eigenvalues = np.linalg.eigvalsh(arms.T * dense(result, arms) @ arms)[-result.rank :]
    assert result.criteria["D"] == pytest.approx(np.log(eigenvalues).sum())
    assert result.criteria["A"] == pytest.approx((1 / eigenvalues).sum())
    assert result.criteria["E"] == pytest.approx(1 / eigenvalues[0])


def test_the_proof_holds_in_exact_arithmetic_on_a_nearly_singular_pool():
    years = range(1990, 2030)
    result = solve(polynomial(years, 4), "G")
    assert (result.status, result.rank) == ("optimal", 5)
    # Shifting the years changes no prediction variance, and leaves a harmless pool.
    shifted = polynomial([float(Fraction(year - 2010, 20)) for year in years], 4)
    true_bound = equivalence_bound(shifted, dense(result, shifted), "G")
    assert 1 - 1e-6 <= result.efficiency <= true_bound


@pytest.mark.parametrize("form", [np.float32, np.int16, np.asfortranarray])
def test_a_large_pool_is_read_in_place_whatever_its_layout(form, tmp_path):
    arms = np.round(100 * gaussian(150_000, 16))
    np.save(tmp_path / "pool.npy", form(arms))
    mapped = np.load(tmp_path / "pool.npy", mmap_mode="r")
    tracemalloc.start()
    result = solve(mapped, "A", budget=100)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < arms.nbytes / 2
    assert equivalence_bound(arms, dense(result, arms), "A") == pytest.approx(result.efficiency)
    assert result.efficiency >= 1 - 1e-6


@pytest.mark.parametrize("scale", [1e-90, 1e90])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_extreme_scales(scale, criterion):
    arms = gaussian(30, 3)
    plain, scaled = solve(arms, criterion), solve(arms * scale, criterion, budget=10)
    assert scaled.status == "optimal"
    assert dense(scaled, arms) == pytest.approx(dense(plain, arms), abs=1e-4)
