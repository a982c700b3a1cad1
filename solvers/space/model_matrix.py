"""Builds the model matrix: a named column for each coefficient, and a row for each run."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations, product

import numpy as np
from scipy.linalg import block_diag

from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Floats, Ints, row_blocks
from solvers.space.candidates import Candidates
from solvers.space.factors import Factor, Values
from solvers.space.formulas import FUNCTIONS, MAX_TERMS, Term, parse_model
from solvers.space.guess_table import GuessTable

INTERCEPT = "intercept"

_FUNCTIONS = dict(zip(FUNCTIONS, (np.log, np.sqrt), strict=True))
_BLOCK_ROWS = 2048
_MOST_SHOWN = 8  # effects for each column of a term; more arise only among four categories or more


@dataclass(frozen=True)
class _Part:
    """One factor's contribution to a model term: a power of a number, or a category's columns.

    A categorical factor has a column for each level. If it is coded as a contrast, the last level
    has none.
    """

    position: int
    factor: Factor = field(compare=False)
    power: int
    is_contrast: bool
    function: str = ""  # one of the FUNCTIONS, of the factor in its own units

    @property
    def labels(self) -> list[str]:
        name = f"{self.function}({self.factor.name})" if self.function else self.factor.name
        if self.factor.is_numeric:
            return [name + (f"^{self.power}" if self.power > 1 else "")]
        return [f"{name}[{level}]" for level in self.factor.levels]

    @property
    def width(self) -> int:
        return 1 if self.factor.is_numeric else len(self.factor.levels) - self.is_contrast

    def effects(self) -> Floats:
        """Return the matrix that turns this part's coefficients into each level's effect."""
        own = np.eye(self.width)
        return np.vstack([own, -np.ones(self.width)]) if self.is_contrast else own

    def even_scale(self) -> Floats:
        """Return the matrix B for which ‖Bθ‖² is the mean square of the levels' effects.

        θ has this part's coefficients. For a contrast of L levels, B² = (I + 11ᵀ)/L.
        """
        if not self.is_contrast:
            return np.eye(self.width)
        levels = self.width + 1
        return (np.eye(self.width) + 1 / (math.sqrt(levels) + 1)) / math.sqrt(levels)


@dataclass(frozen=True)
class _PartTable:
    """Lookup arrays for computing the model matrix quickly.

    Each column is a product of *parts*, each a function of one factor. Part 0 is the constant 1.
    """

    factors: Ints
    origins: Floats
    units: Floats
    in_units: list[tuple[int, Factor]]  # the parts that need a log factor in the user's units
    functions: dict[str, Ints]  # the parts that each is applied to
    raised: Ints  # the parts that have a power above 1; `powers` has the exponents
    powers: Floats
    categories: Ints  # the parts that are 1 at the level in `levels`, and −1 at that in `lasts`
    levels: Floats
    lasts: Floats
    products: Ints  # for each degree, the part of each column

    @classmethod
    def of(
        cls,
        entries: Sequence[tuple[_Part, int]],
        products: Sequence[Sequence[int]],
        is_centred: Callable[[_Part], bool],
    ) -> "_PartTable":
        def column(numbers: Iterable[float]) -> Floats:
            return np.array(list(numbers), dtype=float)[:, None]

        parts = [part for part, _ in entries]
        coded = [p.factor if p.factor.is_numeric and is_centred(p) else None for p in parts]
        raised = [at for at, part in enumerate(parts) if part.power > 1]
        marks = [at for at, part in enumerate(parts) if not part.factor.is_numeric]
        degree = max(1, *map(len, products))
        return cls(
            np.array([0, *(part.position for part in parts)]),
            column([0, *(factor.middle if factor else 0 for factor in coded)]),
            column([1, *(factor.half_width if factor else 1 for factor in coded)]),
            [(at, p.factor) for at, p in enumerate(parts, 1) if p.function and p.factor.is_log],
            {
                name: np.flatnonzero([part.function == name for part in parts]) + 1
                for name in {part.function for part in parts if part.function}
            },
            np.array(raised, dtype=np.int64) + 1,
            column(parts[at].power for at in raised),
            np.array(marks, dtype=np.int64) + 1,
            column(entries[at][1] for at in marks),
            column(parts[at].width if parts[at].is_contrast else -1 for at in marks),
            np.array([[*own, *[0] * (degree - len(own))] for own in products]).T,
        )


@dataclass(frozen=True)
class Effects:
    """The effects to report from a fit: the coefficients, and each category's last level."""

    names: list[str]
    combinations: Floats  # a row for each effect, with its weights on the coefficients
    distinct: int  # how many there are, counting a two-level category's mirrored pair once


@dataclass(frozen=True)
class TermColumns:
    """One term of a model, such as `temp:flour`, with its columns in the model matrix."""

    name: str
    columns: range
    categories: list[tuple[int, int]]  # for each categorical factor: how many levels and columns
    is_coded: bool  # whether its numeric factors run from −1 to 1
    is_component: bool  # whether it is the main effect of a mixture's component


class Model:
    """A regression model on factors, which turns their settings into rows of the model matrix.

    Categories have sum-to-zero coding: each level but the last has a column, in which the last
    level is −1.

    Numeric factors are coded from −1 to 1, but keep their own units if there is no intercept:
    centring would then move the point at which the response is 0. A mixture's components always
    keep their units, and their sum stands in for the intercept. A factor on a log scale enters as
    its logarithm to base 10, coded or not.
    """

    is_linear = True  # in its coefficients, with equal noise
    guess_tables: Sequence[GuessTable] = ()  # if not linear, the guesses that its rows depend on

    def __init__(
        self,
        text: str,
        factors: Sequence[Factor],
        level_counts: Sequence[int] | None = None,
        components: Sequence[int] = (),
    ) -> None:
        """Build the model from `text`, which is a formula or a named model such as `quadratic`.

        `level_counts` has how many levels of each factor were run, where that is known.
        `components` has the positions of a mixture's components.
        """
        self.text, self.factors, self.components = text, factors, tuple(components)
        counts = level_counts or [factor.level_count for factor in factors]
        self._terms = parse_model(text, tuple(factors), tuple(counts), self.components)
        self.terms = self._terms
        """Each term's power of each factor, in which log(x) and sqrt(x) count as x does."""
        if len(self._terms[0]) > len(factors):
            powers = np.reshape(self._terms, (len(self._terms), -1, len(factors))).sum(axis=1)
            self.terms = tuple(map(tuple, powers.tolist()))
        self.has_intercept = not any(self.terms[0])
        self._spanned: set[Term] = {(0,) * len(self._terms[0])} if components else set()
        self._blocks: list[list[_Part]] = []
        self.names: list[str] = []
        for parts in (parts for term in self._terms for parts in self._blocks_of(term)):
            if len(self.names) + math.prod(part.width for part in parts) > MAX_TERMS:
                raise InvalidProblem(f"model: it has more than {MAX_TERMS} coefficients.")
            self._blocks.append(parts)
            self.names += _joined([part.labels[: part.width] for part in parts])
        if not self.names:
            raise InvalidProblem("model: a mixture's needs its components as terms.")

    @property
    def guess_count(self) -> int:
        """The number of guesses at the parameters that the rows are computed under; 1 if linear."""
        return sum(len(table.values) for table in self.guess_tables) or 1

    @property
    def width(self) -> int:
        """The length of a model row, which has columns for each guess at the parameters."""
        return sum(table.values.size for table in self.guess_tables) or len(self.names)

    @property
    def used(self) -> list[int]:
        """The positions of the factors that appear in any of the model's terms."""
        return np.flatnonzero(np.any(self.terms, axis=0)).tolist()

    @property
    def is_polynomial(self) -> bool:
        """Whether the model is a polynomial in its factors, with no log, square root or link."""
        return self.is_linear and not any(part.function for part in self._parts())

    @property
    def is_multilinear(self) -> bool:
        """Whether the model has an intercept, and otherwise only main effects and interactions.

        That rules out powers, functions and mixtures, and each category's effects must sum to zero.
        """
        parts = (p.power == 1 and (p.factor.is_numeric or p.is_contrast) for p in self._parts())
        return self.is_polynomial and self.has_intercept and not self.components and all(parts)

    @property
    def degrees(self) -> Ints:
        """The polynomial degree of each model column: 0 for the intercept, 1 for a main effect."""
        return self._for_columns([sum(part.power for part in parts) for parts in self._blocks])

    @property
    def first_factors(self) -> Ints:
        """For each model column, the position of its first factor; −1 for the intercept."""
        return self._for_columns([parts[0].position if parts else -1 for parts in self._blocks])

    def columns_within(self, factors: Collection[int]) -> int:
        """Count the model columns that depend on no factors but those at the given positions.

        The constant sum of a mixture's components counts as one such column.
        """
        inside = [all(part.position in factors for part in parts) for parts in self._blocks]
        has_sum = bool(self.components) and self.components[0] not in factors
        return int(self._for_columns(list(map(int, inside))).sum()) + has_sum

    def _for_columns(self, of_blocks: list[int]) -> Ints:
        """Expand a list with a value for each group of model columns to a value per column."""
        return np.repeat(of_blocks, [math.prod(p.width for p in parts) for parts in self._blocks])

    def rows(self, values: Values) -> Floats:
        """Return each run's design vector, whose outer product is the run's Fisher information.

        For a linear model these are the rows of the model matrix.
        """
        return self.columns(values)

    def columns(self, values: Values, only: Collection[int] | None = None) -> Floats:
        """Return the model matrix at the given factor settings, with a row for each run.

        With `only`, which has positions of factors, every other factor's part in a column counts as
        1.
        """
        table, parts = self._table, self._parts_at(values)
        if only is not None:
            parts[~np.isin(table.factors, list(only))] = 1
        columns = parts[table.products[0]]
        with np.errstate(over="ignore", invalid="ignore"):
            for others in table.products[1:]:
                columns *= parts[others]
        return np.asarray(columns.T)

    def products(self, values: Values) -> tuple[Ints, Floats]:
        """Write each model column as a product of parts that depend on one factor each.

        Return the parts' factors, as degree × column with −1 for a constant; and the parts' values
        at each row of `values`.
        """
        table = self._table
        factors = np.where(table.products > 0, table.factors[table.products], -1)
        return factors, self._parts_at(values)[table.products]

    def _parts_at(self, values: Values) -> Floats:
        """Evaluate the one-factor functions whose products are the model's columns.

        The result has a row for each function in `_table`, and a column for each run.
        """
        table = self._table
        own = values.T[table.factors]
        # Settings far off the grid overflow, and are refused where the rows are checked.
        with np.errstate(all="ignore"):
            parts: Floats = (own - table.origins) / table.units
            for at, factor in table.in_units:
                parts[at] = factor.in_units(parts[at])
            for name, which in table.functions.items():
                parts[which] = _FUNCTIONS[name](parts[which])
            if len(table.raised):
                parts[table.raised] **= table.powers
            if len(table.categories):
                chosen = own[table.categories]
                parts[table.categories] = 1.0 * (chosen == table.levels) - (chosen == table.lasts)
        parts[0] = 1
        return parts

    @cached_property
    def _table(self) -> _PartTable:
        numbers: dict[tuple[_Part | None, int], int] = {(None, 0): 0}
        products = [
            [numbers.setdefault(each, len(numbers)) for each in column]
            for parts in self._blocks
            for column in product(*([(part, at) for at in range(part.width)] for part in parts))
        ]
        entries = [(part, at) for part, at in numbers if part is not None]
        return _PartTable.of(entries, products, self._is_coded)

    def _is_coded(self, part: _Part) -> bool:
        return self._is_centred(part.position) and not part.function

    def _is_centred(self, position: int) -> bool:
        return position not in self.components and (self.has_intercept or bool(self.components))

    def arms(self, candidates: Candidates) -> Floats:
        """Return the design vectors of all the candidate settings, with a row for each."""
        arms = np.empty((len(candidates), self.width))
        for block in row_blocks(arms, _BLOCK_ROWS):
            arms[block] = self.rows(candidates.values(block))
        return arms

    def even_scale(self) -> Floats | None:
        """Return a matrix that rescales the coefficients so that a category's levels count alike.

        Without it, a criterion such as A would depend on which level is listed last. Return None if
        the coefficients need no rescaling.
        """
        if all(part.width == 1 or not part.is_contrast for part in self._parts()):
            return None
        scales = (_kronecker([part.even_scale() for part in parts]) for parts in self._blocks)
        return np.asarray(block_diag(*scales))

    def effects(self) -> Effects:
        """Return the effects to report, each as a named linear combination of the coefficients."""
        names, blocks, distinct = [], [], 0
        for parts in self._blocks:
            width = math.prod(part.width for part in parts)
            if math.prod(len(part.labels) for part in parts) > _MOST_SHOWN * width:
                names += _joined([part.labels[: part.width] for part in parts])
                blocks.append(np.eye(width))
                distinct += width
            else:
                names += _joined([part.labels for part in parts])
                blocks.append(_kronecker([part.effects() for part in parts]))
                distinct += math.prod(len(part.labels) for part in parts if part.width > 1)
        return Effects(names, np.asarray(block_diag(*blocks)), distinct)

    def term_columns(self) -> list[TermColumns]:
        """Return the name and the model-matrix columns of each term but the intercept."""
        terms, end = [], 0
        for parts in self._blocks:
            start, end = end, end + math.prod(part.width for part in parts)
            if not parts:
                continue
            names = (p.labels[0] if p.factor.is_numeric else p.factor.name for p in parts)
            terms.append(
                TermColumns(
                    ":".join(names),
                    range(start, end),
                    [(len(p.factor.levels), p.width) for p in parts if not p.factor.is_numeric],
                    all(self._is_coded(p) for p in parts if p.factor.is_numeric),
                    sum(part.power for part in parts) == 1
                    and parts[0].position in self.components
                    and not parts[0].function,
                )
            )
        return terms

    def origins_that_matter(self) -> list[Factor]:
        """Return the numeric factors for which centring changes the model, and not just its coding.

        That happens when a lower term is absent: with `a:b` but no `b`, it matters where a is zero.
        """
        return [
            factor
            for at, factor in enumerate(self.factors)
            if self.has_intercept and self._is_centred(at) and factor.is_numeric and factor.middle
            if any(
                term[at] and (*term[:at], term[at] - 1, *term[at + 1 :]) not in self._spanned
                for term in self._terms
            )
        ]

    def _parts(self) -> Iterator[_Part]:
        return (part for parts in self._blocks for part in parts)

    def _blocks_of(self, term: Term) -> list[list[_Part]]:
        """Return the blocks of columns that a term adds to the model, each as a list of parts.

        As in R, a term also spans any of its marginal terms that the model lacks: `temp:flour`
        alone is a slope for each flour, and beside `temp` it is the slopes' differences.
        """
        categories = [n for n, f in enumerate(self.factors) if term[n] and not f.is_numeric]
        if 2 ** len(categories) > MAX_TERMS:
            raise InvalidProblem(f"model: it has more than {MAX_TERMS} coefficients.")
        margins = [
            tuple(0 if n in dropped else power for n, power in enumerate(term))
            for count in range(len(categories), -1, -1)
            for dropped in combinations(categories, count)
        ]
        missing = [margin for margin in margins if margin not in self._spanned]
        self._spanned.update(missing)
        indicators = [n for n in categories if missing and not missing[0][n]]
        if len(missing) == 2 ** len(indicators):
            return [self._block(term, indicators)]
        return [self._block(margin, []) for margin in missing]

    def _block(self, term: Term, indicators: list[int]) -> list[_Part]:
        """Return the parts, one for each factor, whose product gives a model term's columns.

        Categorical factors in `indicators` get a column for every level, and the others get
        contrasts.
        """
        variables = product(("", *FUNCTIONS), enumerate(self.factors))
        return [
            _Part(at, factor, power, not factor.is_numeric and at not in indicators, function)
            for power, (function, (at, factor)) in zip(term, variables, strict=False)
            if power
        ]


def _joined(labels: list[list[str]]) -> list[str]:
    return [":".join(column) or INTERCEPT for column in product(*labels)]


def _kronecker(matrices: list[Floats]) -> Floats:
    joint: Floats = np.ones((1, 1))
    for matrix in matrices:
        joint = np.asarray(np.kron(joint, matrix), dtype=float)
    return joint
