"""Model formulas in the notation of R, read by a small parser and never evaluated.

formula  = [[name | function "(" name ")"] "~"] sum
sum      = cross {("+" | "-") cross}
cross    = within {("*" | "/") within}
within   = product {"%in%" product}
product  = signed {":" signed}
signed   = {"+" | "-"} atom ["^" integer]
atom     = variable | "." | "1" | "0" | "(" sum ")" | "I(" monomial ")"
         | "quadratic(" variable {"," variable} ")"
monomial = variable ["^" integer] {"*" variable ["^" integer]}
variable = name | "log(" name ")" | "sqrt(" name ")"

Random terms such as (1 | rep/plot) may be added to the sum, and are taken out before it is parsed.

As in R, a term is a set of variables, and each I() is a variable of its own: x:x is x, whereas
x:I(x*z) is x²z. The intercept is no term, but a switch that 1, 0 and minus set wherever they are.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from operator import or_
from typing import NoReturn

from solvers.errors import InvalidProblem
from solvers.quoting import quoted
from solvers.space.factors import Factor

Term = tuple[int, ...]
"""A model term, as each factor's power. A category has 0 or 1, and the intercept is all zeros.

If a formula has any of the FUNCTIONS, the powers of each function of each factor follow in turn.
"""
_Sets = list[int]
"""Terms while they are parsed: each is a set of variables, held as a bit mask."""

MAX_TERMS = 1000
MAX_NESTING = 20
NAMED_MODELS = {
    "linear": "Each factor's own effect",
    "interactions": "Effects, and how pairs interact",
    "quadratic": "Effects, pairs and curvature",
}

FUNCTIONS = ("log", "sqrt")

_MOST_PRODUCTS = 5_000_000  # under a second
_TOKEN = re.compile(r"`[^`]+`|[^\W\d][\w.]*|[0-9]+|\*\*|%in%|\S")
_NAME = r"`[^`]+`|[^\W\d][\w.]*"
_LEFT = re.compile(rf"\s*(?:({_NAME})|(\w+)\s*\(\s*({_NAME})\s*\))\s*~")
_RANDOM = re.compile(r"`[^`]+`|\+?\s*\(\s*1\s*\|((?:`[^`]+`|[^`()|])+)\)")


@dataclass(frozen=True)
class FormulaParts:
    """A model formula's text, split into the response, the random terms and the fixed terms."""

    response: str | None  # the name left of the ~
    transform: str | None  # the function that is applied to it
    blocks: tuple[str, ...]  # what follows the bar in each random term
    fixed: str  # the rest: a named model, or a sum of terms

    @staticmethod
    @lru_cache(maxsize=8)
    def of(text: str) -> "FormulaParts":
        """Split a formula such as `log(y) ~ a + b + (1 | day)` into its parts."""
        left = _LEFT.match(text)
        fixed = text[left.end() :] if left else text
        blocks = tuple(each.strip() for each in _RANDOM.findall(fixed) if each)
        if blocks:
            fixed = _RANDOM.sub(lambda found: "" if found[1] else found[0], fixed)
            fixed = fixed.strip().lstrip("~+") or "1"
        response = (left[1] or left[3]).strip("`") if left else None
        return FormulaParts(response, left[2] if left else None, blocks, fixed.strip())


@lru_cache(maxsize=4)  # a request may ask several times, and a long formula takes a while
def parse_model(
    model: str,
    factors: tuple[Factor, ...],
    level_counts: tuple[int, ...],
    components: tuple[int, ...],
) -> tuple[Term, ...]:
    """Expand a named model or a formula into its terms, with those of lower degree first.

    `level_counts` has each factor's number of levels, which decides whether it gets a square.
    `components` has the positions of a mixture's components.
    """
    names, formula = [factor.name for factor in factors], FormulaParts.of(model)
    if formula.response in names:
        _refuse(f"{quoted(formula.response)} is a factor, so it cannot stand left of the ~")
    if is_named(model := formula.fixed):
        named = model.lower()
        others = [number for number in range(len(factors)) if number not in components]
        curved = (n for n in others if factors[n].is_numeric and level_counts[n] > 2)
        squares = "".join(f" + I(`{number}`^2)" for number in curved)
        model = {"linear": ".", "interactions": ".^2", "quadratic": ".^2" + squares}[named]
        if components and named != "linear":
            # The components sum to a constant, so their products with a factor hold its own effect.
            model += "".join(f" - `{number}`" for number in others)
        names = [str(number) for number in range(len(factors))]
    terms = sorted(_Parser(model, factors, names, level_counts).formula(), key=sum)
    blends = {term.index(1) for term in terms if sum(term) == 1} >= set(components)
    return tuple(term for term in terms if any(term) or not (components and blends))


def is_named(model: str) -> bool:
    """Return whether a model is given by its name: linear, interactions or quadratic."""
    return FormulaParts.of(model).fixed.lower() in NAMED_MODELS


def names_in(model: str) -> list[str] | None:
    """Return the factor names in a formula's terms, or None if the model uses every factor."""
    tokens = _TOKEN.findall(FormulaParts.of(model).fixed)
    if is_named(model) or "." in tokens:
        return None
    followed = zip(tokens, [*tokens[1:], ""], strict=False)
    names = (token.strip("`") for token, after in followed if _is_name(token) and after != "(")
    return list(dict.fromkeys(names))


def spelt(name: str) -> str:
    """Return a factor's name as a formula must write it: in backticks, if it needs them."""
    return name if re.fullmatch(r"[^\W\d]\w*", name) else f"`{name}`"


def response_in(model: str) -> str | None:
    """Return the name of the response, on the left of a formula's ~, or None if there is none."""
    return FormulaParts.of(model).response


class _Parser:
    """A recursive-descent parser of formulas. Each rule of the grammar above is a method."""

    def __init__(
        self, text: str, factors: Sequence[Factor], names: list[str], level_counts: Sequence[int]
    ) -> None:
        self._factors, self._names, self._level_counts = factors, names, level_counts
        self._tokens = ["^" if token == "**" else token for token in _TOKEN.findall(text)]
        self._at = self._depth = self._products = 0
        self._has_intercept, self._is_adding, self._has_functions = True, True, False
        # Each variable's bit, by its spelling; and its powers of the factors, by that bit.
        self._bits: dict[str, int] = {}
        self._powers: dict[int, dict[int, int]] = {}

    def formula(self) -> list[Term]:
        """Parse the whole formula, and return its distinct terms."""
        if "|" in self._tokens:
            _refuse("a random term is written (1 | block); random slopes are not fitted")
        self._accept("~")
        sets = self._sum()
        if self._peek():
            self._unexpected()
        if self._has_intercept:
            sets = [0, *sets]
        terms = list(dict.fromkeys(map(self._term, sets)))
        if not terms:
            _refuse("the formula leaves no terms")
        return terms

    def _term(self, variables: int) -> Term:
        powers = [0] * len(self._factors) * (1 + len(FUNCTIONS) if self._has_functions else 1)
        while variables:
            for factor, power in self._powers[variables & -variables].items():
                powers[factor] += power
            variables &= variables - 1
        return tuple(powers)

    def _sum(self) -> _Sets:
        sets = self._cross()
        while sign := self._accept("+", "-"):
            if sign == "+":
                sets = _distinct([*sets, *self._cross()])
            else:
                self._is_adding = not self._is_adding
                removed = set(self._cross())
                self._is_adding = not self._is_adding
                sets = [variables for variables in sets if variables not in removed]
        return sets

    def _cross(self) -> _Sets:
        sets = self._within()
        while operator := self._accept("*", "/"):
            other = self._within()
            if operator == "*":
                sets = _distinct([*sets, *other, *self._interact(sets, other)])
            else:
                sets = _distinct([*sets, *self._interact([reduce(or_, sets, 0)], other)])
        return sets

    def _within(self) -> _Sets:
        sets = self._product()
        while self._accept("%in%"):
            sets = self._interact(sets, [reduce(or_, self._product(), 0)])
        return sets

    def _product(self) -> _Sets:
        sets = self._signed()
        while self._accept(":"):
            sets = self._interact(sets, self._signed())
        return sets

    def _signed(self) -> _Sets:
        was_adding, is_removed = self._is_adding, False
        while sign := self._accept("+", "-"):
            self._is_adding ^= sign == "-"
            is_removed |= sign == "-"
        first = self._peek()
        sets = base = self._atom()
        self._is_adding = was_adding
        if self._accept("^"):
            order = self._integer()
            if first not in ("(", "."):
                # R would read x^2 as x, which is never what was meant.
                _refuse(f"write a power as I({first}^{order})")
            for _ in range(min(order, len(base)) - 1):
                sets = _distinct([*sets, *self._interact(sets, base)])
        return [] if is_removed else sets

    def _atom(self) -> _Sets:
        if switch := self._accept("1", "0"):
            self._has_intercept = (switch == "1") == self._is_adding
            return []
        if self._accept("."):
            return _distinct(self._main_effect(number) for number in range(len(self._factors)))
        if self._accept("("):
            self._depth += 1
            if self._depth > MAX_NESTING:
                _refuse(f"parentheses may nest at most {MAX_NESTING} deep")
            sets = self._sum()
            self._depth -= 1
        elif self._is_call() and self._peek() not in FUNCTIONS:
            if (function := self._take()) not in ("I", "quadratic"):
                known = "I(x^2), log(x), sqrt(x) and quadratic(x, z)"
                hint = (
                    "; if its numbers are labels, say so (`categories`)"
                    if function in ("factor", "C")
                    else ""
                )
                _refuse(f"{function}() is not known; there are {known}{hint}")
            self._take()
            sets = [self._monomial()] if function == "I" else self._quadratic()
        else:
            return [self._main_effect(self._factor_or_function())]
        if not self._accept(")"):
            self._unexpected()
        return sets

    def _quadratic(self) -> _Sets:
        """Parse the arguments of `quadratic(`, and return their main effects, pairs and squares."""
        numbers = [self._factor_or_function()]
        while self._accept(","):
            numbers.append(self._factor_or_function())
        mains = _distinct(map(self._main_effect, numbers))
        count = len(self._factors)
        numeric = [n for n in numbers if self._factors[n % count].is_numeric]
        for number in numeric:
            self._check_levels(number % count, 2)
        curved = (n for n in numeric if self._level_counts[n % count] > 2)
        spellings = {n: self._names[n] if n < count else f"`{n}" for n in curved}
        squares = [self._variable(f"I({name}`^`2)", {n: 2}) for n, name in spellings.items()]
        return _distinct([*mains, *self._interact(mains, mains), *squares])

    def _monomial(self) -> int:
        start, powers = self._at, dict[int, int]()
        while not powers or self._accept("*"):
            number = self._factor_or_function()
            factor = self._factors[number % len(self._factors)]
            if not factor.is_numeric:
                _refuse(f"I() takes numeric factors, and {factor.name} is categorical")
            power = powers.get(number, 0) + (self._integer() if self._accept("^") else 1)
            self._check_levels(number % len(self._factors), power)
            powers[number] = power
        spelling = "`".join(token.strip("`") for token in self._tokens[start : self._at])
        return self._variable(f"I({spelling})", powers)

    def _check_levels(self, number: int, power: int) -> None:
        factor = self._factors[number]
        if power >= (levels := max(factor.level_count, self._level_counts[number])):
            _refuse(
                f"{factor.name}^{power} needs at least {power + 1} levels, and {factor.name} has "
                f"{levels}; give it a range or more levels (`factors`)"
            )

    def _main_effect(self, number: int) -> int:
        return self._variable(str(number), {number: 1})

    def _variable(self, spelling: str, powers: dict[int, int]) -> int:
        """Register a variable such as `x` or `I(x*z)`, and return the bit that stands for it.

        A term is a bit mask of its variables. `powers` has each factor's exponent in the variable.
        """
        bit = self._bits.setdefault(spelling, 1 << len(self._bits))
        self._powers[bit] = powers
        return bit

    def _interact(self, left: _Sets, right: _Sets) -> _Sets:
        """Return the interaction of each term on the left with each term on the right."""
        self._products += len(left) * len(right)
        if self._products > _MOST_PRODUCTS:
            _refuse("the formula multiplies out to too many terms")
        products: dict[int, None] = {}
        for one in left:
            products.update(dict.fromkeys([one | other for other in right]))
            _check_count(len(products))
        return list(products)

    def _is_call(self) -> bool:
        return self._tokens[self._at + 1 : self._at + 2] == ["("] and self._peek().isidentifier()

    def _factor_or_function(self) -> int:
        """Return the position in a Term of a factor, or of its log or square root."""
        if not (self._is_call() and self._peek() in FUNCTIONS):
            return self._factor()
        function, _ = self._take(), self._take()
        factor = self._factors[number := self._factor()]
        if not self._accept(")"):
            _refuse(f"{function}() takes one factor's name, and nothing else")
        if not factor.is_numeric:
            _refuse(f"{function}() takes a numeric factor, and {factor.name} is categorical")
        lowest = float(min(factor.levels))
        if lowest < 0 or (lowest == 0 and function == "log"):
            _refuse(f"{function}({factor.name}) has no value at {factor.name} {lowest:g}")
        self._has_functions = True
        return number + len(self._factors) * (1 + FUNCTIONS.index(function))

    def _factor(self) -> int:
        name = self._peek().strip("`")
        if not _is_name(self._peek()):
            self._unexpected()
        alike = [n for n, other in enumerate(self._names) if other.casefold() == name.casefold()]
        if name not in self._names and len(alike) != 1:
            _refuse(
                f"{quoted(name)} is not a factor ({', '.join(self._names[:30])}) or a named model "
                f"({', '.join(NAMED_MODELS)}); a name with spaces goes in backticks"
            )
        self._take()
        return self._names.index(name) if name in self._names else alike[0]

    def _integer(self) -> int:
        if not re.fullmatch("[1-9][0-9]?", self._peek()):
            _refuse("^ takes a whole number from 1 to 99")
        return int(self._take())

    def _peek(self) -> str:
        return self._tokens[self._at] if self._at < len(self._tokens) else ""

    def _take(self) -> str:
        self._at += 1
        return self._tokens[self._at - 1]

    def _accept(self, *tokens: str) -> str:
        return self._take() if self._peek() in tokens else ""

    def _unexpected(self) -> NoReturn:
        if not self._peek():
            _refuse("the formula ends too early")
        before = " ".join(self._tokens[max(0, self._at - 3) : self._at])
        _refuse(
            f"unexpected {quoted(self._peek())} "
            + (f"after {quoted(before)}" if before else "at the start")
        )


def _is_name(token: str) -> bool:
    return bool(re.match(r"`.|[^\W\d]", token))


def _distinct(sets: Iterable[int]) -> _Sets:
    distinct = list(dict.fromkeys(sets))
    _check_count(len(distinct))
    return distinct


def _check_count(terms: int) -> None:
    if terms > MAX_TERMS:
        _refuse(f"the formula has more than {MAX_TERMS} terms")


def _refuse(cause: str) -> NoReturn:
    raise InvalidProblem(f"model: {cause}.")
