"""Random formulas, and a grid that is coded already, so that any tool gets the same numbers."""

import numpy as np

from solvers.space.candidates import Grid
from solvers.space.factors import Factor, settings_of
from solvers.space.model_matrix import Model

NUMBERS = (-1, -0.7, -0.2, 0.1, 0.5, 0.8, 1)
FACTORS = [
    Factor("x", NUMBERS),
    Factor("z", NUMBERS),
    Factor("f", ("a", "b", "c")),
    Factor("g", ("p", "q")),
]
GRID = Grid(FACTORS)
SETTINGS = settings_of(FACTORS, GRID.values(slice(None)))
_ATOMS = ["x", "z", "f", "g"] * 2 + ["I(x^2)", "I(z^2)", "I(x*z)", "I(x^3)"]


def random_formula(seed):
    rng = np.random.default_rng(seed)

    def expression(depth):
        if depth == 0 or rng.random() < 0.2:
            return str(rng.choice(_ATOMS))
        left, right = expression(depth - 1), expression(depth - 1)
        shapes = ["{} + {}", "{}:{}", "({}):({})", "({})*({})", "({} + {})^2", "({} + {})^3"]
        return str(rng.choice([*shapes, "({})/({})", "({} - {})"])).format(left, right)

    ending = rng.choice(["", "", " - 1", " + 0", " + -1"])
    return f"{rng.choice(_ATOMS)} + {expression(2)}{ending}"


def our_columns(formula):
    return Model(formula, FACTORS).arms(GRID)


def span_the_same(ours, theirs):
    ranks = {np.linalg.matrix_rank(m) for m in (ours, theirs, np.hstack([ours, theirs]))}
    return len(ranks) == 1
