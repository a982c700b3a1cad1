"""The answer to an estimate request: a fitted model, its tests and its predictions."""

import math
from typing import Literal

from pydantic import Field, field_validator

from solvers.answers.design import READ_AS, ROW, SETTINGS, UNITS, identifying_fields
from solvers.answers.display import Rows, Section, Tabular, finite
from solvers.fields import Lazy, optional, optional_list
from solvers.quoting import listed, printable
from solvers.space.nonlinear import Family
from solvers.tables.dataset import Level, Role
from solvers.tables.sheet import Sheet, free_heading, show

Goal = Literal["max", "min"] | float
Method = Literal["least_squares", "lenth", "reml", "maximum_likelihood", "gaussian_process"]
Transform = Literal["none", "log", "sqrt", "logit"]

_ALONE = "It is not adjusted for multiple tests: of 20 that do nothing, one falls below 0.05."
_ARM = "The arm's name. Absent for settings that are not one of the pool's arms."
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
    """One coefficient of the fitted model, with its standard error, interval and p-value.

    All its numbers are null if the runs cannot tell it apart from the other coefficients.
    """

    name: str
    estimate: float | None
    standard_error: float | None
    lower: float | None
    upper: float | None
    p_value: float | None = Field(
        description=f"The p-value of the test that the coefficient is 0. {_ALONE}"
    )


class TermTest(Lazy):
    """A row of the analysis of variance: the F test that a term has no effect, given the others."""

    term: str
    df: int
    sum_of_squares: float | None = Field(
        description="The type III sum of squares. null for counts and nonlinear means."
    )
    denominator_df: float | None = Field(
        description="The degrees of freedom of the noise; null where the noise is known."
    )
    f: float | None
    p_value: float | None = Field(
        description=f"A small p-value says that the term has an effect. {_ALONE}"
    )


class LevelPair(Lazy):
    """A comparison of two levels of a categorical factor, by Tukey's method.

    The difference is on the scale of the coefficients.
    """

    first: Level
    second: Level
    difference: float | None = Field(description="The first level's mean minus the second's.")
    lower: float | None
    upper: float | None
    p_value: float | None = Field(
        description="The p-value, adjusted for comparing all pairs of the factor's levels."
    )


class LackOfFit(Lazy):
    """The lack-of-fit F test, of whether the model misses something that repeated runs show.

    A small `p_value` says that the runs differ more from the model than from their own repeats.
    """

    f: float
    df: int
    denominator_df: float | None = Field(
        description="The degrees of freedom of the pure error; null where the noise is known."
    )
    p_value: float

    @field_validator("denominator_df")
    @classmethod
    def _infinite_is_null(cls, degrees: float | None) -> float | None:
        return None if degrees is None else finite(degrees)


class Outlier(Lazy):
    """A run whose result is too far from the fitted model to be chance."""

    run: str = Field(description="Where the run stands in the input, such as `row 7`.")
    observed: float
    residual: float
    t: float = Field(description="The residual over its standard error, judged by the other runs.")


class Prediction(Lazy):
    """The predicted mean response at one arm or setting, with its confidence interval.

    `mean`, `lower` and `upper` are null where the runs do not determine the mean.
    """

    arm: str | None = optional(_ARM)
    row: int | None = optional(ROW)
    settings: dict[str, int | float | str] | None = optional(SETTINGS)
    mean: float | None
    lower: float | None
    upper: float | None
    extrapolated: bool = Field(
        False,
        description="true if these settings lie outside the range of the runs.",
        exclude_if=lambda it: not it,
    )


class ProfilePoint(Lazy):
    """The predicted mean and its interval at one level of a factor, for a profile plot."""

    level: int | float | str
    mean: float | None
    lower: float | None
    upper: float | None


class FactorCoding(Lazy):
    """How a factor enters the model: the range that is scaled to −1 to 1, or its categories."""

    low: float | None = optional(
        "A numeric factor's lowest level, coded as −1 if the model has an intercept."
    )
    high: float | None = optional("Its highest level, coded as 1.")
    scale: Literal["log"] | None = optional("If it is the factor's logarithm that is coded.")
    categories: list[int | float | str] | None = optional("A categorical factor's levels.")


class Estimate(Tabular, Lazy):
    """A model fitted to one response: its best settings, tests, coefficients and predictions.

    `best` has the settings that meet the goal best, `terms` says which factors matter, and `notes`
    what to know before acting. Print the estimate for the whole analysis. `terms`, `coefficients`
    and `predictions` each have `to_pandas()`.

    >>> fit = nextarm.estimate(frame, response="yield", model="quadratic")
    >>> fit.best.settings, fit.best.mean
    """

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
        description="The arm or settings that meet the goal best, within the range of the runs. "
        "Its interval is for the mean, and allows for its having been picked as the "
        "best."
    )
    terms: Rows[TermTest] = Field(
        Rows(), description="The analysis of variance: a test of each term."
    )
    coefficients: Rows[Coefficient] = Field(
        Rows(),
        description="The coefficients, with one for every level of a category. Their intervals "
        "hold all at once.",
    )
    pairs: dict[str, Rows[LevelPair]] = Field(
        {},
        description="For each category of up to 50 levels: its levels, compared in pairs. A "
        "category's intervals hold all at once.",
    )
    r_squared: float | None = Field(
        description="The share of the variation that the model explains; for counts, of the "
        "deviance."
    )
    adjusted_r_squared: float | None = Field(
        description="R², less what so many terms would explain by chance."
    )
    predicted_r_squared: float | None = Field(
        description="R² when each run is predicted by a fit to the other runs."
    )
    lack_of_fit: LackOfFit | None = Field(
        None,
        description="The test of whether the model misses something; null without repeated runs.",
    )
    sigma: float | None = Field(
        description="The standard deviation of one run's noise: as given, or from the residuals."
    )
    block_sigma: float | None = Field(
        None, description="The standard deviation of all the random block effects together."
    )
    variance_components: dict[str, float | None] = Field(
        {}, description="Each random term's standard deviation."
    )
    delta: float
    rank: int = Field(0, description="How many coefficients the runs can tell apart.")
    degrees_of_freedom: int
    theta: list[float] = Field(
        [], description="The fitted coefficient vector; the shortest one, if many fit equally well."
    )
    columns: list[str] = Field([], description="The names of the entries of `theta`.")
    covariance: list[list[float | None]] | None = Field(
        None,
        description="The covariance matrix of `theta`. null without a sigma, or for over 1,000 "
        "columns.",
    )
    predictions: Rows[Prediction] = Field(
        description="The predicted mean at each arm. A regression's intervals hold for all arms "
        "at once, and a Gaussian process's for each arm alone."
    )
    fitted: list[float | None] = Field(
        description="Each run's fitted value, in the order given; null if the run is left out."
    )
    residuals: list[float | None] = Field(
        description="Each run's response minus its fitted value, in the same order."
    )
    outliers: Rows[Outlier] = Field(
        Rows(),
        description="Runs that are too far from the fit. The chance of any false alarm is `delta`.",
    )
    factors: dict[str, FactorCoding] | None = optional("With factors: how each is coded.")
    profiles: dict[str, list[ProfilePoint]] | None = optional(
        "On request: the mean along each factor, with the others as in `best`."
    )
    reason: str | None = optional("Why there are no intervals, or no value for a coefficient.")
    left_out: list[str] = optional_list("The runs that have no response.")
    notes: list[str] = optional_list("What to know before acting on the analysis.")
    read_as: dict[str, Role] | None = optional(READ_AS)
    units: dict[str, str] | None = optional(UNITS)

    def to_sheet(self) -> Sheet:
        """Return the table of coefficients. `terms` and `predictions` are tables too."""
        return self.coefficients.to_sheet()

    def prediction_sheet(self, rows: Rows[Prediction] | None = None) -> Sheet:
        """Return a table of the predictions, or of `rows`: each arm, its mean and its interval."""
        first = (rows or self.predictions)[0]
        names = identifying_fields(first.arm or "0", first.row, first.settings, self.read_as)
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
        family = "" if self.family == "gaussian" else f", {self.family}"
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
    """The settings that best meet several responses' goals at once.

    `mean`, `lower` and `upper` give each response's prediction there, by name.
    """

    arm: str | None = optional(_ARM)
    row: int | None = optional(ROW)
    settings: dict[str, int | float | str] | None = optional(SETTINGS)
    desirability: float | None = Field(
        description="How well the goals are met together, from 0 to 1. At 1, every goal is fully "
        "met."
    )
    mean: dict[str, float | None]
    lower: dict[str, float | None]
    upper: dict[str, float | None]


class Estimates(Tabular, Lazy):
    """The models fitted to several responses, and the best compromise between their goals.

    `responses` has an `Estimate` for each by name, and `best` the compromise.

    >>> fits = nextarm.estimate(frame, response=["yield", "cost"], goal={"cost": "min"})
    >>> fits.best.settings, fits.responses["yield"].r_squared
    """

    responses: dict[str, Estimate]
    best: Compromise | None

    @property
    def notes(self) -> list[str]:
        """The notes of all the responses' analyses, without repeats."""
        return list(dict.fromkeys(n for each in self.responses.values() for n in each.notes))

    def to_sheet(self) -> Sheet:
        """Return one table with the coefficients of every response."""
        sheets = {name: each.to_sheet() for name, each in self.responses.items()}
        rows = [(name, *row) for name, sheet in sheets.items() for row in sheet.rows]
        return Sheet(["response", *Coefficient.model_fields], rows)

    def prediction_sheet(self) -> Sheet:
        """Return one table with the predictions of every response."""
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
