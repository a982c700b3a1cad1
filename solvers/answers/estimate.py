"""A fitted model."""

import math
from typing import Literal

from pydantic import Field, field_validator

from solvers.answers.design import READ_AS, ROW, SETTINGS, UNITS, naming
from solvers.answers.display import Rows, Section, Tabular, finite
from solvers.fields import Lazy, optional, optional_list
from solvers.quoting import listed, printable
from solvers.space.nonlinear import Family
from solvers.tables.dataset import Level, Role
from solvers.tables.sheet import Sheet, free_heading, show

Goal = Literal["max", "min"] | float
Method = Literal["least_squares", "lenth", "reml", "maximum_likelihood", "gaussian_process"]
Transform = Literal["none", "log", "sqrt", "logit"]

_ALONE = "It holds for this one alone: of 20 that do nothing, one falls below 0.05."
_ARM = "Absent for settings that are no arm of the pool."
_METHODS: dict[Method, str] = {
    "least_squares": "least squares",
    "lenth": "least squares",
    "reml": "REML",
    "maximum_likelihood": "maximum likelihood",
    "gaussian_process": "a Gaussian process",
}
_MOST_PRINTED_PAIRS = 45
_SCALES = {"binomial": "log odds", "poisson": "logarithm"}


class Coefficient(Lazy):
    """All null if the observations cannot tell it from the other coefficients."""

    name: str
    estimate: float | None
    standard_error: float | None
    lower: float | None
    upper: float | None
    p_value: float | None = Field(description=f"Of the test that it is 0. {_ALONE}")


class TermTest(Lazy):
    """The F test that a term has no effect, given all the others."""

    term: str
    df: int
    sum_of_squares: float | None = Field(description="Of type III. null for counts and curves.")
    denominator_df: float | None = Field(description="null where the noise is known.")
    f: float | None
    p_value: float | None = Field(description=_ALONE)


class Pair(Lazy):
    """Two levels of a category, compared by Tukey's method, on the scale of the coefficients."""

    first: Level
    second: Level
    difference: float | None = Field(description="The first's mean less the second's.")
    lower: float | None
    upper: float | None
    p_value: float | None = Field(description="It allows for all the category's pairs.")


class LackOfFit(Lazy):
    """A small `p_value` says that the runs differ more from the model than from their repeats."""

    f: float
    df: int
    denominator_df: float | None = Field(description="null where the noise is known.")
    p_value: float

    @field_validator("denominator_df")
    @classmethod
    def _infinite_is_null(cls, degrees: float | None) -> float | None:
        return None if degrees is None else finite(degrees)


class Outlier(Lazy):
    run: str = Field(description="Where it stands in the input, such as `row 7`.")
    observed: float
    residual: float
    t: float = Field(description="The residual over its standard error, judged by the other runs.")


class Prediction(Lazy):
    """All null for an arm outside the span of the observed ones."""

    arm: str | None = optional(_ARM)
    row: int | None = optional(ROW)
    settings: dict[str, int | float | str] | None = optional(SETTINGS)
    mean: float | None
    lower: float | None
    upper: float | None
    extrapolated: bool = Field(
        False, description="Its settings lie outside what was run.", exclude_if=lambda it: not it
    )


class ProfilePoint(Lazy):
    level: int | float | str
    mean: float | None
    lower: float | None
    upper: float | None


class FactorCoding(Lazy):
    low: float | None = optional("Of a numeric factor: coded as −1, if the model has an intercept.")
    high: float | None = optional("Likewise, coded as 1.")
    scale: Literal["log"] | None = optional("If it is the factor's logarithm that is coded.")
    categories: list[int | float | str] | None = optional("Of any other factor.")


class Estimate(Tabular, Lazy):
    response: str
    goal: Goal
    model: str | None = optional("With factors: the model that was fitted.")
    transform: Transform = Field(
        "none",
        description="What was fitted in place of the response. Coefficients, sums of squares, R² "
        "and sigma are on that scale, and predictions in the response's own units.",
    )
    family: Family
    method: Method
    best: Prediction | None = Field(
        description="What meets the goal best, within what was run. Its interval is for the mean, "
        "and allows for its having been picked."
    )
    terms: Rows[TermTest] = Rows()
    coefficients: Rows[Coefficient] = Field(
        Rows(), description="With every level of a category. The intervals hold all at once."
    )
    pairs: dict[str, Rows[Pair]] = Field(
        {}, description="By category of up to 50 levels. Each one's intervals hold all at once."
    )
    r_squared: float | None = Field(description="The share explained; for counts, of the deviance.")
    adjusted_r_squared: float | None = Field(description="Less what any terms explain by chance.")
    predicted_r_squared: float | None = Field(description="With each run predicted by the others.")
    lack_of_fit: LackOfFit | None = Field(None, description="null without repeated runs.")
    sigma: float | None = Field(description="Of one run: as given, or from the residuals.")
    block_sigma: float | None = Field(None, description="Of all the random terms together.")
    variance_components: dict[str, float | None] = Field(
        {}, description="Each random term's standard deviation."
    )
    delta: float
    rank: int = Field(0, description="Of the observed arms.")
    degrees_of_freedom: int
    theta: list[float] = Field([], description="The solution; the shortest, if there are many.")
    columns: list[str] = Field([], description="The names of its entries.")
    covariance: list[list[float | None]] | None = Field(
        None, description="Of `theta`. null without a sigma, or for over 1,000 columns."
    )
    predictions: Rows[Prediction] = Field(
        description="The intervals hold for all arms at once; a Gaussian process's each alone."
    )
    fitted: list[float | None] = Field(description="For each run in turn; null if it is left out.")
    residuals: list[float | None] = Field(description="Likewise: the response less that.")
    outliers: Rows[Outlier] = Field(
        Rows(), description="With none, the chance of naming any is `delta`."
    )
    factors: dict[str, FactorCoding] | None = optional("With factors: how each is coded.")
    profiles: dict[str, list[ProfilePoint]] | None = optional(
        "On request: the mean along each factor, with the others as in `best`."
    )
    reason: str | None = optional("Why there are no intervals, or no value for a coefficient.")
    left_out: list[str] = optional_list("The runs that have no response.")
    notes: list[str] = optional_list("What to know before acting on it.")
    read_as: dict[str, Role] | None = optional(READ_AS)
    units: dict[str, str] | None = optional(UNITS)

    def to_sheet(self) -> Sheet:
        """The coefficients. `terms` and `predictions` are tables too."""
        return self.coefficients.to_sheet()

    def prediction_sheet(self, rows: Rows[Prediction] | None = None) -> Sheet:
        first = (rows or self.predictions)[0]
        names = naming(first.arm or "0", first.row, first.settings, self.read_as)
        shown = [*names, "mean", "lower", "upper", "extrapolated"]
        return (rows or self.predictions).to_sheet(shown)

    def sections(self) -> list[Section]:
        def shortfall(mean: float | None) -> float:
            if mean is None or not isinstance(self.goal, str):
                return math.inf if mean is None else abs(mean - float(self.goal))
            return -mean if self.goal == "max" else mean

        ranked = sorted(
            self.predictions,
            key=lambda arm: (arm.mean is None, arm.extrapolated, shortfall(arm.mean)),
        )
        headings = ["coefficient", "estimate", "error", "lower", "upper", "p"]
        how = "each hold" if self.method == "gaussian_process" else "hold together"
        together = f"intervals {how} with chance {1 - self.delta:g}"
        tests = [
            (t.term, t.df, t.sum_of_squares, _short(t.f), _short(t.p_value)) for t in self.terms
        ]
        effects = [
            (c.name, c.estimate, c.standard_error, c.lower, c.upper, _short(c.p_value))
            for c in self.coefficients
        ]
        best: list[Section] = []
        if self.best is not None:
            best = [f"Best, for {_wanted(self.goal)}:", self.prediction_sheet(Rows([self.best]))]
        sections: list[Section] = [
            "\n".join(filter(None, (*self._summary(), self.reason, *self.notes))),
            *best,
        ]
        if tests:
            sections.append("Terms. Each p holds for that term alone:")
            sections.append(Sheet(["term", "df", "sum of squares", "F", "p"], tests))
        if effects:
            sections.append(f"Coefficients{self._coding()}.\nThe {together}, and each p alone:")
            sections.append(Sheet(headings, effects))
        for name, pairs in self.pairs.items():
            if 1 < len(pairs) <= _MOST_PRINTED_PAIRS:
                rows = [
                    (p.first, p.second, p.difference, p.lower, p.upper, _short(p.p_value))
                    for p in pairs
                ]
                sections.append(printable(f"Pairs of {name}. The {together}, and so do the p:"))
                sections.append(
                    Sheet(["first", "second", "difference", "lower", "upper", "p"], rows)
                )
        sections.append(f"Predictions, the best first. The {together}:")
        return [*sections, self.prediction_sheet(Rows(ranked))]

    def _summary(self) -> list[str]:
        model = f" ~ {self.model.rpartition('~')[2].strip()}" if self.model else ""
        family = f", {self.family}" * (self.family != "gaussian")
        runs = len(self.residuals) - len(self.left_out)
        response = self.response
        if self.transform != "none":
            response = f"{self.transform}({response})"
        named = [
            ("R²", self.r_squared),
            ("adjusted", self.adjusted_r_squared),
            ("predicted", self.predicted_r_squared),
            ("sigma", self.sigma),
            *((f"{name} sigma", figure) for name, figure in self.variance_components.items()),
        ]
        figures = [f"{name} {show(figure)}" for name, figure in named if figure is not None]
        figures.append(f"{self.degrees_of_freedom} degrees of freedom")
        if self.lack_of_fit:
            figures.append(f"lack of fit p {self.lack_of_fit.p_value:.3g}")
        roles: dict[str, list[str]] = {}
        for heading, role in (self.read_as or {}).items():
            unit = (self.units or {}).get(heading)
            roles.setdefault(role, []).append(f"{heading} ({unit})" if unit else heading)
        read = "; ".join(f"{listed(names, 30)} as {role}" for role, names in roles.items())
        return [
            printable(f"{response}{model}{family}: {runs:,} runs, by {_METHODS[self.method]}"),
            printable(", ".join(figures)),
            f"Read {read}." if read else "",
        ]

    def _coding(self) -> str:
        ranges = [
            f"{name} {show(factor.low)} to {show(factor.high)}"
            + (" on a log scale" if factor.scale else "")
            for name, factor in (self.factors or {}).items()
            if factor.categories is None and "intercept" in self.columns
        ]
        is_linked = self.family in _SCALES and "intercept" in self.columns
        scale = f" of the {_SCALES[self.family]}" if is_linked else ""
        if self.transform != "none":
            scale = printable(f" of {self.transform}({self.response})")
        return scale + (f", coded as −1 to 1: {listed(ranges, 30)}" if ranges else "")


class Compromise(Lazy):
    """The figures are by response."""

    arm: str | None = optional(_ARM)
    row: int | None = optional(ROW)
    settings: dict[str, int | float | str] | None = optional(SETTINGS)
    desirability: float | None = Field(description="From 0 to 1, where every goal is fully met.")
    mean: dict[str, float | None]
    lower: dict[str, float | None]
    upper: dict[str, float | None]


class Estimates(Tabular, Lazy):
    """Of several responses."""

    responses: dict[str, Estimate]
    best: Compromise | None

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(n for each in self.responses.values() for n in each.notes))

    def to_sheet(self) -> Sheet:
        """Each one's coefficients."""
        sheets = {name: each.to_sheet() for name, each in self.responses.items()}
        rows = [(name, *row) for name, sheet in sheets.items() for row in sheet.rows]
        return Sheet(["response", *Coefficient.model_fields], rows)

    def prediction_sheet(self) -> Sheet:
        shown = ["arm", "row", "settings", "mean", "lower", "upper", "extrapolated"]
        every = Rows(row for each in self.responses.values() for row in each.predictions)
        sheet = every.to_sheet(shown)
        names = [name for name, each in self.responses.items() for _ in each.predictions]
        rows = [(name, *row) for name, row in zip(names, sheet.rows, strict=True)]
        return Sheet([free_heading("response", sheet.headings), *sheet.headings], rows)

    def sections(self) -> list[Section]:
        parts = [part for each in self.responses.values() for part in each.sections()]
        if (best := self.best) is None:
            return parts
        rows = [
            (name, _wanted(each.goal), best.mean[name], best.lower[name], best.upper[name])
            for name, each in self.responses.items()
        ]
        settings = best.settings or {"arm": best.arm or ""}
        return [
            *parts,
            f"The best compromise, of desirability {show(_short(best.desirability))}:",
            Sheet(list(settings), [list(settings.values())]),
            Sheet(["response", "goal", "mean", "lower", "upper"], rows),
        ]


def _wanted(goal: Goal) -> str:
    return f"the {goal}imum" if isinstance(goal, str) else f"the target {goal:g}"


def _short(figure: float | None) -> float | None:
    return None if figure is None else float(f"{figure:.3g}")
