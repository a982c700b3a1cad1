"""The textbook's designs, by their defining properties, recomputed from the runs."""

from collections import Counter
from itertools import combinations
from math import prod

import numpy as np
import pytest

import nextarm
from solvers.design.exact.finite_field import finite_field
from solvers.design.exact.hadamard import conference_matrix, hadamard_matrices


def factors(count, levels=(-1, 1)):
    return {f"f{n}": list(levels) for n in range(count)}


def coded(design):
    return np.array([list(run.settings.values()) for run in design.runs], dtype=float)


def pairs(runs):
    return np.array([a * b for a, b in combinations(runs.T, 2)]).reshape(-1, len(runs)).T


def with_ones(*columns):
    return np.column_stack([np.ones(len(columns[0])), *columns])


def is_orthogonal(matrix):
    return np.array_equal(matrix.T @ matrix, len(matrix) * np.eye(matrix.shape[1]))


@pytest.mark.parametrize("order", [n for n in range(4, 113, 4) if n != 92])
def test_hadamard_matrices(order):
    matrices = list(hadamard_matrices(order))
    assert matrices and all(is_orthogonal(h) and (np.abs(h) == 1).all() for h in matrices)


@pytest.mark.parametrize("order", [n for n in range(2, 33, 2) if n != 22])
def test_conference_matrices(order):
    matrix = conference_matrix(order)
    assert np.array_equal(np.abs(matrix), 1 - np.eye(order))
    assert np.array_equal(matrix.T @ matrix, (order - 1) * np.eye(order))


@pytest.mark.parametrize("runs", range(8, 49, 4))
@pytest.mark.slow
def test_main_effects_are_orthogonal_and_where_they_can_be_clear_of_pairs(runs):
    for count in (2, runs // 2 - 1, runs // 2, runs - 3, runs - 1):
        design = nextarm.design(factors=factors(count), budget=runs)
        settings = coded(design)
        assert is_orthogonal(with_ones(settings)) and design.status == "optimal"
        assert design.allocation.efficiency == pytest.approx(1, abs=1e-12)
        assert design.aliasing == pytest.approx(np.abs(settings.T @ pairs(settings)).max() / runs)
        assert design.aliasing == 0 or runs % 8 or 2 * count > runs


@pytest.mark.parametrize("criterion", "DAEGI")
@pytest.mark.parametrize(("count", "runs"), [(5, 16), (6, 32), (8, 64), (11, 128), (17, 256)])
def test_resolution_five(count, runs, criterion):
    design = nextarm.design(
        factors=factors(count), model="interactions", budget=runs, criterion=criterion
    )
    assert is_orthogonal(with_ones(coded(design), pairs(coded(design))))
    assert (design.status, design.aliasing) == ("optimal", 0)


def resolution(runs):
    """The fewest two-level columns whose product is constant."""
    columns = [int("".join("01"[int(level > 0)] for level in c), 2) for c in (runs * runs[0]).T]
    flipped = [column ^ (2 ** len(runs) - 1) for column in columns]
    products = [(0, -1)]
    for length in range(1, len(columns) + 1):
        products = [
            (word ^ flipped[at], at)
            for word, last in products
            for at in range(last + 1, len(columns))
        ]
        if any(word == 0 for word, _ in products):
            return length
    return None


# The highest that a regular fraction can have, as in the textbooks' tables of 2^(k−p) designs.
@pytest.mark.parametrize(
    ("count", "runs", "model", "best"),
    [
        (5, 16, "linear", 5),
        (6, 32, "interactions", 6),
        (6, 32, "linear", 6),
        (7, 32, "linear", 4),
        (7, 64, "interactions", 7),
        (8, 64, "linear", 5),
        (8, 128, "interactions", 8),
        (9, 128, "interactions", 6),
        (10, 128, "interactions", 5),
        (12, 256, "interactions", 6),
        (11, 512, "interactions", 7),
        (18, 512, "interactions", 6),
        (6, 96, "interactions", 6),
    ],
)
def test_a_fraction_has_the_highest_resolution_known(count, runs, model, best):
    assert (
        resolution(coded(nextarm.design(factors=factors(count), model=model, budget=runs))) == best
    )


@pytest.mark.parametrize("size", [2, 3, 4, 5, 7, 8, 9, 16, 27])
def test_finite_fields(size):
    sums, products = finite_field(size).sums, finite_field(size).products
    a, b, c = np.indices((size,) * 3)
    assert np.array_equal(products[a, sums[b, c]], sums[products[a, b], products[a, c]])
    for table in (sums, products):
        assert np.array_equal(table[a, table[b, c]], table[table[a, b], c])
    assert (np.sort(np.vstack([sums, products[1:]])) == np.arange(size)).all()


def categories(levels):
    return {f"f{n}": list("abcdefghi"[:count]) for n, count in enumerate(levels)}


def is_balanced(design, levels, chosen):
    """Whether all combinations of these factors' levels are run equally often."""
    counts = Counter(tuple(run.settings[f"f{n}"] for n in chosen) for run in design.runs)
    return len(counts) == prod(levels[n] for n in chosen) and len(set(counts.values())) == 1


@pytest.mark.parametrize(
    ("levels", "runs", "strength"),
    [
        ([3] * 13, 27, 2),
        ([3] * 40, 81, 2),
        ([4] * 5, 16, 2),
        ([4] * 21, 64, 2),
        ([5] * 6, 25, 2),
        ([7] * 8, 49, 2),
        ([8] * 9, 64, 2),
        ([9] * 10, 81, 2),
        # Multiples of an array.
        ([3] * 13, 54, 2),
        ([4] * 5, 48, 2),
        # Fewer factors than columns.
        ([3] * 4, 27, 3),
        ([3] * 5, 81, 4),
        ([3] * 10, 81, 3),
        ([3] * 11, 243, 4),
        ([4] * 6, 64, 3),
        ([5] * 6, 125, 3),
        ([7] * 8, 343, 3),
        # Levels that are different powers of one prime.
        ([2, 2, 4, 2, 2], 8, 2),
        ([2] * 3 + [4] * 4, 16, 2),
        ([4] * 9 + [2] * 4, 32, 2),
        ([8] + [2] * 8, 16, 2),
        ([9] + [3] * 9, 27, 2),
    ],
)
def test_orthogonal_arrays(levels, runs, strength):
    design = nextarm.design(factors=categories(levels), budget=runs)
    assert (design.solver, design.status, len(design.runs)) == ("construction", "optimal", runs)
    assert design.allocation.efficiency == pytest.approx(1, abs=1e-9)
    for chosen in combinations(range(len(levels)), strength):
        assert is_balanced(design, levels, chosen)


@pytest.mark.parametrize("criterion", "DAEGI")
def test_an_array_is_as_good_as_the_best_weights_on_its_grid(criterion):
    plan = {"factors": categories([4, 4, 4]) | {"x": [1, 5]}, "criterion": criterion}
    design = nextarm.design(**plan, budget=16)
    assert design.solver == "construction"
    assert design.value == pytest.approx(nextarm.design(**plan).value, rel=1e-4)


@pytest.mark.parametrize(
    ("levels", "runs", "joined"),
    [
        ([3] * 7, 27, [(0, 1), (0, 2)]),
        ([3] * 6, 81, [(0, 5), (1, 5), (2, 3)]),
        ([2, 2, 2, 4, 2], 16, [(0, 3), (0, 1)]),
    ],
)
def test_an_array_keeps_a_formulas_pairs_apart(levels, runs, joined):
    model = " + ".join([".", *(f"f{a}:f{b}" for a, b in joined)])
    design = nextarm.design(factors=categories(levels), model=model, budget=runs)
    assert design.solver == "construction"
    terms = [*joined, *((n,) for n in range(len(levels)))]
    for first, second in combinations(terms, 2):
        assert is_balanced(design, levels, sorted({*first, *second}))


def test_one_run_more_than_an_array_has_is_the_array_and_a_run():
    design = nextarm.design(factors=categories([4] * 5), budget=17)
    # Every run has a leverage of 1 in the saturated array, so one more doubles det XᵀX.
    assert design.allocation.efficiency == pytest.approx(2 ** (1 / 16) * 16 / 17)


def test_a_formulas_own_pairs_are_kept_apart_in_few_runs():
    runs = coded(nextarm.design(factors=factors(10), model=". + f0:f1 + f0:f2 + f3:f4", budget=16))
    assert is_orthogonal(
        with_ones(runs, *(runs[:, a] * runs[:, b] for a, b in ((0, 1), (0, 2), (3, 4))))
    )


@pytest.mark.parametrize("options", [{}, {"max_pulls": 1}, {"solver": "newton"}])
def test_four_factors_in_eight_runs_are_the_half_fraction_of_resolution_four(options):
    runs = coded(nextarm.design(factors=factors(4), budget=8, **options))
    assert abs(runs.prod(axis=1).sum()) == 8


def test_a_budget_that_holds_the_full_factorial_gets_it():
    assert len(np.unique(coded(nextarm.design(factors=factors(4), budget=16)), axis=0)) == 16


@pytest.mark.parametrize(("count", "log_det"), [(6, 21.193269), (12, 50.206066)])
@pytest.mark.slow
def test_definitive_screening(count, log_det):
    model = ". + " + " + ".join(f"I(f{n}^2)" for n in range(count))
    design = nextarm.design(factors=factors(count, (-1, 0, 1)), model=model, budget=2 * count + 1)
    runs = coded(design)
    matrix = with_ones(runs, runs**2)
    found = np.linalg.slogdet(matrix.T @ matrix)[1]
    assert found >= log_det - 1e-6
    assert found > log_det + 1e-6 or (design.aliasing == 0 and not (runs.T @ pairs(runs)).any())


def test_one_run_more_than_a_hadamard_matrix_has_gets_the_known_optimum():
    design = nextarm.design(factors=factors(30), budget=33)
    matrix = with_ones(coded(design))
    assert np.linalg.slogdet(matrix.T @ matrix)[1] == pytest.approx(30 * np.log(32) + np.log(63))
    assert (design.efficiency, design.arm_count) == (pytest.approx(1), 2**30)
    assert design.allocation.efficiency == pytest.approx(
        np.linalg.det(matrix.T @ matrix / 33) ** (1 / 31)
    )


def test_a_grid_too_large_to_list_is_searched_scored_and_analysed():
    plan = {"factors": factors(24, (10, 20)) | {"soil": list("abc")}}
    design = nextarm.design(**plan, budget=36, prediction_variance=True)
    assert design.status == "best_found" and 0.88 < design.efficiency < 1
    sheet = design.to_pandas()
    assert nextarm.evaluate(sheet, **plan).efficiency["D"] == pytest.approx(design.efficiency)
    sheet["reward"] = sheet.iloc[:, 1:25] @ np.resize([1, -1], 24) + (sheet.soil == "b")
    best = nextarm.estimate(sheet, **plan, sigma=1).best
    assert list(best.settings.values()) == [20, 10] * 12 + ["b"]


def test_with_squares_on_such_a_grid_no_bound_is_claimed():
    model = ". + " + " + ".join(f"I(f{n}^2)" for n in range(15))
    design = nextarm.design(factors=factors(15, (-1, 0, 1)), model=model, budget=36)
    assert (design.status, design.efficiency, design.allocation.efficiency) == (
        "best_found",
        None,
        None,
    )
    matrix = with_ones(coded(design), coded(design) ** 2)
    assert design.value == pytest.approx(np.linalg.slogdet(matrix.T @ matrix / 36)[1])


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"budget": 20}, "the model needs at least 31"),
        ({"budget": 33, "max_pulls": 1}, "max_pulls: .* too many combinations"),
        ({"budget": 33, "criterion": "G"}, "criterion: .*G .* too many combinations"),
        ({}, "too many combinations"),
    ],
)
def test_what_needs_such_a_grid_listed_is_refused(fields, cause):
    with pytest.raises(nextarm.InvalidProblem, match=cause):
        nextarm.design(factors=factors(30), **fields)
