"""The request fields that say what can be run, which every kind of request shares."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import Discriminator, Field, Tag, model_validator

from solvers.fields import (
    AnyArray,
    AnyCells,
    AnyDataset,
    AnyLargePool,
    AnyVectors,
    FirstError,
    Formula,
    Headings,
    Levels,
    Name,
    PerArm,
    RowsOfArms,
    Strict,
    VectorList,
    VectorsByName,
)
from solvers.requests.parts import (
    MAX_FACTORS,
    Categories,
    LevelList,
    Mixture,
    Parameters,
    Range,
    RegionLimit,
)
from solvers.sizes import MAX_ARMS
from solvers.space.nonlinear import Family
from solvers.tables.cells import Cells
from solvers.tables.dataset import Dataset
from solvers.tables.table import Mark

MAX_INEQUALITIES = 100
MAX_PARAMETERS = 50
POOL_FIELDS = ("arms", "factors", "candidates")
_TABLES = Cells, Dataset, np.ndarray
_NEED_FACTORS = ("model", "categories", "region", "mixture", "mean", "means")


def _form_of_levels(levels: object) -> str:
    if isinstance(levels, Categories) or (isinstance(levels, dict) and "categories" in levels):
        return "labels"
    return "ends" if isinstance(levels, dict | Range) else "list"


_AnyLevels = Annotated[
    Annotated[LevelList, Tag("list")]
    | Annotated[Range, Tag("ends")]
    | Annotated[Categories, Tag("labels")],
    Discriminator(_form_of_levels),
]
FactorLevels = Annotated[dict[Name, _AnyLevels], Field(min_length=1, max_length=MAX_FACTORS)]
Exclusions = Annotated[list[Levels], Field(max_length=10_000), FirstError]
RegionLimits = Annotated[list[RegionLimit], Field(max_length=MAX_INEQUALITIES)]


class PoolSpec(Strict):
    """The request fields that say what can be run (arms, factors or candidates), and the model."""

    arms: (
        VectorList
        | VectorsByName
        | RowsOfArms
        | AnyVectors
        | AnyLargePool
        | AnyArray
        | AnyCells
        | AnyDataset
        | None
    ) = Field(
        None,
        description="A list of vectors, or an object from name to vector. "
        "An unnamed arm's name is its index as text. An arm may be a list of rows, all of "
        "which one pull observes.",
    )
    factors: FactorLevels | None = Field(
        None, description="Instead of `arms`: each factor's levels, a range, or its categories."
    )
    candidates: (
        Annotated[list[Levels], Field(min_length=1, max_length=MAX_ARMS), FirstError]
        | AnyArray
        | AnyCells
        | AnyDataset
        | None
    ) = Field(
        None,
        description="Instead of `arms` or `factors`: a list of settings, the only runs allowed.",
    )
    model: Formula | None = Field(
        None,
        description="`linear` (the default), `interactions`, `quadratic`, or a formula such as "
        "`temp * flour + I(temp^2)`. It makes a pool in a file a table of `candidates`.",
    )
    categories: Headings | None = Field(
        None, description="Factors or columns whose numbers are only labels."
    )
    numbers: Headings | None = Field(None, description="Columns to read as numeric factors.")
    ignore: Headings | None = Field(None, description="Columns that are not to be used.")
    exclude: Exclusions | None = Field(
        None, description="Combinations of levels that cannot be run."
    )
    region: RegionLimits | None = Field(
        None,
        description="Linear limits on the settings of a run, such as a greatest sum of two "
        "factors.",
    )
    mixture: Mixture | None = Field(
        None,
        description="Factors that are the ingredients of a blend, and add up to a total. The "
        "named models become Scheffé's mixture models.",
    )
    mean: Formula | None = Field(
        None,
        description="Instead of `model`: a nonlinear mean in the factors' own units, such as "
        "`e0 + emax*dose/(ed50 + dose)`.",
    )
    parameters: Parameters | None = Field(
        None,
        description="Guesses at the `mean`'s parameters, or with a `family` at the columns' "
        "coefficients. A value may be a range or a prior, and the whole a list of guesses.",
    )
    family: Family = Field(
        "gaussian",
        description="The kind of response: a measurement (`gaussian`), successes (`binomial`) or "
        "counts (`poisson`). With `model`, the link is the canonical one.",
    )
    intercept: bool | None = Field(
        None,
        description="With `arms`: true adds a column of ones, and false says that there is none "
        "on purpose.",
    )
    variances: PerArm | None = Field(
        None, description="Each arm's relative noise variance: a list, or by name with default 1."
    )
    ridge: Annotated[float, Field(ge=1e-6, le=1e12)] | None = Field(
        None,
        description="A prior precision for every coefficient but the intercept, which allows "
        "fewer runs than terms.",
    )
    header: bool | None = Field(
        None, description="Whether a pool in a file has a header. Needed only if that is unclear."
    )
    names: bool | None = Field(
        None,
        description="Whether the first column of a pool in a file holds the arms' names; false "
        "says that no column does.",
    )
    decimal: Mark | None = Field(
        None, description="The files' decimal mark. Needed only for cells such as 1.250."
    )
    worksheet: Name | None = Field(None, description="Which of a workbook's sheets to read.")

    @model_validator(mode="before")
    @classmethod
    def _a_table_with_a_model_is_candidates(cls, fields: Any) -> Any:
        if not isinstance(fields, dict) or not isinstance(fields.get("arms"), _TABLES):
            return fields
        for other in ("factors", "candidates"):
            if fields.get(other) is not None:
                raise ValueError(f"{other}: the table is the pool already; give one or the other")
        is_sought = fields.get("aim") == "best" and isinstance(fields["arms"], Cells)
        if not is_sought and all(fields.get(name) is None for name in _NEED_FACTORS):
            return fields
        return {**fields, "arms": None, "candidates": fields["arms"]}

    @model_validator(mode="after")
    def _one_kind_of_pool(self) -> Self:
        given = [name for name in POOL_FIELDS if getattr(self, name) is not None]
        if len(given) > 1:
            raise ValueError(f"{given[1]}: give {given[0]} or {given[1]}, not both")
        for name in (*_NEED_FACTORS, "exclude"):
            if self.arms is not None and getattr(self, name, None) is not None:
                raise ValueError(f"{name}: it needs factors or candidates, and arms are vectors")
        if self.intercept is not None and (self.model is not None or set(given) - {"arms"}):
            raise ValueError("intercept: it is for arms; a model has one unless it says `- 1`")
        if self.mean is not None and self.model is not None:
            raise ValueError("mean: give mean or model, not both")
        if self.parameters is not None and self.mean is None and self.family == "gaussian":
            raise ValueError("parameters: a linear model's design does not depend on them")
        for name in ("header", "names"):
            if getattr(self, name) is not None and self.table is None:
                raise ValueError(f"{name}: it applies only to a pool in a table")
        return self

    @property
    def table(self) -> object:
        """The pool as given, if it is a table with columns to read; otherwise None."""
        return self.arms if isinstance(self.arms, Cells) else self.candidates

    @property
    def has_pool(self) -> bool:
        """Whether the request gives `arms`, `factors` or `candidates`."""
        return not self.omits(*POOL_FIELDS)

    def omits(self, *fields: str) -> bool:
        """Whether all the named fields are None."""
        return all(getattr(self, name) is None for name in fields)
