import formulaic
import pandas as pd
import pytest

from solvers.space.model_matrix import Model
from tests.solvers.space.formula_cases import (
    FACTORS,
    SETTINGS,
    our_columns,
    random_formula,
    span_the_same,
)

FRAME = pd.DataFrame(SETTINGS)


@pytest.mark.slow
def test_random_formulas_span_what_formulaics_do():
    for formula in map(random_formula, range(300)):
        in_python = formula.replace("x^", "x**").replace("z^", "z**")
        theirs = formulaic.model_matrix(in_python, FRAME).to_numpy(dtype=float)
        assert span_the_same(our_columns(formula), theirs), formula


# Each is what R 4.2's model.matrix gives, with products of powers multiplied out.
@pytest.mark.parametrize(
    ("formula", "columns"),
    [
        ("(x+z-1)^2", "x z x:z"),
        ("x:I(x*z)", "intercept x^2:z"),
        ("x:I(x^2):I(x^3)", "intercept x^6"),
        ("I(x^3):x:I(x^2)", "intercept x^6"),
        ("(x+z+I(x^2))^3", "intercept x z x^2 x:z x^3 x^2:z x^3:z"),
        ("x + -1", "x"),
        ("x - -1", "intercept x"),
        ("x - 0", "intercept x"),
        ("0 + x + 1", "intercept x"),
        ("x - (z - 1)", "intercept x"),
        ("x/z", "intercept x x:z"),
        ("g/x", "intercept g[p] x:g[p] x:g[q]"),
        ("x + z %in% x", "intercept x x:z"),
        ("x*z - I(x*z)", "intercept x z x:z"),
    ],
)
def test_formulas_that_are_easy_to_get_wrong(formula, columns):
    assert Model(formula, FACTORS).names == columns.split()
