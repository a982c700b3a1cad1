import itertools

import numpy as np
import pytest

from solvers.errors import InvalidProblem
from solvers.space.candidates import NOT_FOUND, Grid
from solvers.space.factors import Factor, settings_of, values_of
from solvers.space.model_matrix import Model

TEMP = Factor("temp", (150, 175, 200))
TIME = Factor("time", (10, 20, 30, 50))
FLOUR = Factor("flour", ("rye", "wheat"))
OVEN = Factor("oven", ("gas", "wood", "fan"))


def names(formula, factors=(TEMP, TIME, FLOUR)):
    return " ".join(Model(formula, factors).names)


def settings(grid):
    return settings_of(grid.factors, grid.values(slice(None)))


def arms(formula, *factors, exclude=()):
    return Model(formula, factors).arms(Grid(factors, exclude))


def test_the_grid_is_the_product_with_the_last_factor_fastest():
    grid = Grid([TEMP, FLOUR, OVEN])
    expected = list(itertools.product(TEMP.levels, FLOUR.levels, OVEN.levels))
    assert [tuple(row.values()) for row in settings(grid)] == expected


def test_numbers_are_coded_to_the_unit_range_and_categories_sum_to_zero():
    assert arms("linear", TIME)[:, 1].tolist() == [-1, -0.5, 0, 1]
    assert arms("linear", OVEN).tolist() == [[1, 1, 0], [1, 0, 1], [1, -1, -1]]


def test_a_quadratic_model_matches_one_written_out():
    expected = [[1, t, f, t * f, t * t] for t in (-1, 0, 1) for f in (1, -1)]
    assert arms("quadratic", TEMP, FLOUR).tolist() == expected
    assert arms("temp * flour + I(temp^2)", TEMP, FLOUR).tolist() == expected


def test_quadratic_has_no_square_for_a_factor_of_two_levels():
    assert names("Quadratic", [Factor("a", (0, 1)), TEMP]) == "intercept a temp a:temp temp^2"


def test_a_range_has_levels_as_a_person_writes_them():
    assert Factor.spanning("x", 0.0, 0.5, 6).levels == (0, 0.1, 0.2, 0.3, 0.4, 0.5)
    assert Factor.spanning("x", 1e-15, 3e-15, 3).levels == (1e-15, 2e-15, 3e-15)


def test_exclusions_may_name_only_some_factors():
    grid = Grid([TEMP, FLOUR, OVEN], [{"temp": 200.0, "flour": "rye"}, {"oven": "fan"}])
    rows = settings(grid)
    assert len(rows) == 10
    assert not any(r["oven"] == "fan" or (r["temp"], r["flour"]) == (200, "rye") for r in rows)
    others = [{"temp": 200, "flour": "wheat", "oven": "fan"}, rows[0] | {"temp": 151}]
    values = np.array([values_of(grid.factors, row, "runs") for row in rows + others])
    assert grid.find(values).tolist() == [*range(10), NOT_FOUND, NOT_FOUND]
    assert grid.matching({"temp": 150}, "where").tolist() == [r["temp"] == 150 for r in rows]


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("linear", "intercept temp time flour[rye]"),
        ("reward ~ temp + time + temp", "intercept temp time"),
        ("~ temp * time", "intercept temp time temp:time"),
        ("(temp + time)**2 - time", "intercept temp temp:time"),
        ("0 + temp", "temp"),
        ("-1 + temp", "temp"),
        ("flour - 1", "flour[rye] flour[wheat]"),
        ("temp:flour", "intercept temp:flour[rye] temp:flour[wheat]"),
        ("temp + temp:flour", "intercept temp temp:flour[rye]"),
        ("I(temp * time^3) + `time`", "intercept time temp:time^3"),
        ("time:I(time^2)", "intercept time^3"),
        ("temp:temp", "intercept temp"),
        ("1", "intercept"),
        (". - flour", "intercept temp time"),
    ],
)
def test_formulas_expand_as_in_r(formula, expected):
    assert names(formula) == expected


@pytest.mark.parametrize(
    "formula", ["flour * oven", "flour:oven", "0 + flour:oven", "oven + flour:oven"]
)
def test_an_interaction_spans_all_its_cells_with_no_column_to_spare(formula):
    matrix = arms(formula, FLOUR, OVEN)
    assert matrix.shape == (6, 6)
    assert np.linalg.matrix_rank(matrix) == 6


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("tmp", "'tmp' is not a factor"),
        ("temp^2", r"write a power as I\(temp\^2\)"),
        ("I(temp^3)", "needs at least 4 levels"),
        ("I(flour^2)", "flour is categorical"),
        ("exp(temp)", r"exp\(\) is not known"),
        ("I(temp + 1)", r"unexpected '\+'"),
        ("I(temp^0.5)", "whole number"),
        ("temp +", "ends too early"),
        ("", "ends too early"),
        ("temp time", "unexpected 'time'"),
        ("temp ~ time", "is a factor"),
        ("0", "no terms"),
        ("(" * 500 + "temp" + ")" * 500, "nest at most"),
    ],
)
def test_a_bad_formula_is_refused_with_its_cause(formula, cause):
    with pytest.raises(InvalidProblem, match=f"^model: .*{cause}"):
        names(formula)


def test_a_formula_is_never_run(tmp_path):
    for formula in (f"I(open('{tmp_path}/x', 'w'))", f"{{open('{tmp_path}/x', 'w')}}"):
        with pytest.raises(InvalidProblem):
            names(formula)
    assert not list(tmp_path.iterdir())


def test_huge_grids_and_models_are_refused_before_they_are_built():
    many = [Factor(f"x{n}", tuple(range(1000))) for n in range(20)]
    with pytest.raises(InvalidProblem, match="combinations and the limit"):
        Grid(many)
    with pytest.raises(InvalidProblem, match="more than 1000 terms"):
        Model(".^20", many)
    wide = [Factor(name, tuple(map(str, range(500)))) for name in "abc"]
    with pytest.raises(InvalidProblem, match="more than 1000 coefficients"):
        Model("a:b:c", wide)


@pytest.mark.parametrize(
    ("levels", "cause"),
    [
        ((1,), "at least two"),
        ((), "at least two"),
        ((1, 2, 1.0), "listed twice"),
        ((1, "a"), "all numbers or all text"),
        ((-1e308, 1e308), "too far apart"),
    ],
)
def test_bad_levels_are_refused(levels, cause):
    with pytest.raises(InvalidProblem, match=f"^factors.x: .*{cause}"):
        Factor("x", levels)


@pytest.mark.parametrize(
    ("exclude", "cause"),
    [
        ([{"tmp": 150}], "'tmp' is not one of the factors"),
        ([{"temp": 160}], "160 is not one of the levels"),
        ([{}], "is missing"),
        ([{"flour": "rye"}, {"flour": "wheat"}], "no combination is left"),
    ],
)
def test_bad_exclusions_are_refused(exclude, cause):
    with pytest.raises(InvalidProblem, match=f"^exclude.*{cause}"):
        Grid([TEMP, FLOUR], exclude)
