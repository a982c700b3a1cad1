"""Parses a nonlinear model's mean, and evaluates it with its gradient. It is never run as code."""

import ast
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NoReturn

import numpy as np
import scipy

from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Floats
from solvers.quoting import listed, quoted
from solvers.space.factors import Factor

_MOST_NODES = 400
_TOKEN = re.compile(r"`[^`]+`|[^\W\d][\w.]*|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|\*\*|\S")

# The functions that a mean may use, each with its derivative.
_FUNCTIONS: dict[str, tuple[Callable[[Floats], Floats], Callable[[Floats], Floats]]] = {
    "exp": (np.exp, np.exp),
    "log": (np.log, np.reciprocal),
    "log10": (np.log10, lambda x: 1 / (x * np.log(10))),
    "sin": (np.sin, np.cos),
    "cos": (np.cos, lambda x: -np.sin(x)),
    "sqrt": (np.sqrt, lambda x: 0.5 / np.sqrt(x)),
    "logistic": (
        lambda x: scipy.special.expit(x),
        lambda x: scipy.special.expit(x) * scipy.special.expit(-x),
    ),
    "probit": (lambda x: scipy.special.ndtr(x), lambda x: np.exp(-x * x / 2) / np.sqrt(2 * np.pi)),
}

Dual = tuple[Floats, Floats | None]
"""A value for each run, as a column; and its gradient in the parameters, or None if that is 0."""


class Expression:
    """The formula for a nonlinear model's mean, such as `a * exp(-k * time)`, once parsed."""

    def __init__(self, text: str, factors: Sequence[Factor], parameters: Sequence[str]) -> None:
        self._factors, self._parameters = [factor.name for factor in factors], list(parameters)
        self._in_units = [factor.in_units for factor in factors]
        self.names: set[str] = set()
        """The factors and parameters that the formula uses."""
        if both := set(self._factors) & set(parameters):
            raise InvalidProblem(f"parameters: {quoted(min(both))} is a factor too; rename one.")
        tokens = _TOKEN.findall(text)
        if len(tokens) > _MOST_NODES:
            _refuse(f"it may have at most {_MOST_NODES} names, numbers and signs")
        # Only known names, numbers and signs reach Python's parser.
        source = " ".join(map(self._translated, tokens, [*tokens[1:], ""]))
        try:
            self._tree = ast.parse(source, mode="eval").body
        except SyntaxError:
            _refuse(
                "it is not a whole expression; write each product with *, and match parentheses"
            )
        if unused := [name for name in parameters if name not in self.names]:
            raise InvalidProblem(f"parameters: the mean does not use {listed(unused)}.")

    def at(self, values: Floats, guesses: Floats) -> tuple[Floats, Floats]:
        """Return the mean at each row of factor settings, and its gradient in the parameters.

        `guesses` has the parameters' values: one set for all the rows, or one for each row.
        """
        guesses = np.atleast_2d(guesses)
        leaves: dict[str, Dual] = {
            f"f{n}": (in_units(values[:, [n]]), None) for n, in_units in enumerate(self._in_units)
        }
        for n, unit in enumerate(np.eye(guesses.shape[1])):
            leaves[f"p{n}"] = guesses[:, [n]], unit[None]
        with np.errstate(all="ignore"):
            mean, gradient = _evaluate(self._tree, leaves)
        zeros = np.zeros((len(values), guesses.shape[1]))
        return zeros[:, 0] + mean[:, 0], zeros if gradient is None else zeros + gradient

    def _translated(self, token: str, following: str) -> str:
        """Return a token as Python: factors become `f0`, `f1`…, and parameters `p0`…."""
        if token in ("+", "-", "*", "/", "(", ")", "**", "^"):
            return "**" if token == "^" else token
        if re.fullmatch(r"\.?[0-9].*", token):
            return repr(min(float(token), 1e308))
        if following == "(":
            if token not in _FUNCTIONS:
                _refuse(f"{quoted(token)} is not one of the functions ({', '.join(_FUNCTIONS)})")
            return token
        self.names.add(name := token.strip("`"))
        if name in self._factors:
            return f"f{self._factors.index(name)}"
        if name not in self._parameters:
            _refuse(f"{quoted(name)} is neither a factor nor one of the parameters")
        return f"p{self._parameters.index(name)}"


def factors_in(mean: str, parameters: Collection[str]) -> list[str]:
    """Return the factors in a mean's formula: all names but functions and parameters."""
    tokens = _TOKEN.findall(mean)
    followed = zip(tokens, [*tokens[1:], ""], strict=False)
    names = (t.strip("`") for t, after in followed if re.match(r"`.|[^\W\d]", t) and after != "(")
    return [name for name in dict.fromkeys(names) if name not in parameters]


def _evaluate(node: ast.expr, leaves: Mapping[str, Dual]) -> Dual:
    """Return a syntax tree's value and gradient, by forward-mode automatic differentiation."""
    match node:
        case ast.Name(id=name) if name in leaves:
            return leaves[name]
        case ast.Constant(value=float(number)):
            return np.full((1, 1), number), None
        case ast.UnaryOp(op=sign, operand=operand):
            value, gradient = _evaluate(operand, leaves)
            factor = np.full((1, 1), -1.0 if isinstance(sign, ast.USub) else 1.0)
            return factor * value, _chain((factor, gradient))
        case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]) if name in _FUNCTIONS:
            value, gradient = _evaluate(argument, leaves)
            function, derivative = _FUNCTIONS[name]
            return function(value), _chain((derivative(value), gradient))
        case ast.BinOp(left=left, op=operator, right=right):
            (a, da), (b, db) = _evaluate(left, leaves), _evaluate(right, leaves)
            value, by_a, by_b = _operate(operator, a, b)
            return value, _chain((by_a, da), (by_b, db))
    raise InvalidProblem("mean: each function takes one argument, and each product needs its *.")


def _operate(operator: ast.operator, a: Floats, b: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the result of a binary operator on a and b, and its derivatives by a and by b."""
    one = np.ones((1, 1))
    match operator:
        case ast.Add():
            return a + b, one, one
        case ast.Sub():
            return a - b, one, -one
        case ast.Mult():
            return a * b, b, a
        case ast.Div():
            return a / b, 1 / b, -a / b / b
    # A dose of 0 to a positive power does not depend on that power.
    return a**b, b * a ** (b - 1), np.where(a == 0, 0, a**b * np.log(a))


def _chain(*terms: tuple[Floats, Floats | None]) -> Floats | None:
    """Apply the chain rule: sum slope × gradient over the terms, with 0 times anything as 0."""
    parts = [np.where((s == 0) | (g == 0), 0, s * g) for s, g in terms if g is not None]
    return sum(parts[1:], parts[0]) if parts else None


def _refuse(cause: str) -> NoReturn:
    raise InvalidProblem(f"mean: {cause}.")
