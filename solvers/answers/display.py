"""How answers print, show in a notebook, and turn into data frames."""

import html
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

from solvers.tables.sheet import Cell, Sheet, free_heading

Entry = TypeVar("Entry", bound=BaseModel)
Section = str | Sheet


class Tabular(ABC):
    """A base for answers that print as text, show in a notebook, and convert to data frames."""

    @abstractmethod
    def to_sheet(self) -> Sheet:
        """Return the answer's main table, as headings and rows."""

    def to_pandas(self) -> Any:
        """Return the answer's main table as a pandas DataFrame. pandas must be installed."""
        return self.to_sheet().to_frame("pandas")

    def to_polars(self) -> Any:
        """Return the answer's main table as a Polars DataFrame. Polars must be installed."""
        return self.to_sheet().to_frame("polars")

    def sections(self) -> Sequence[Section]:
        """Return the paragraphs and tables that make up the printed answer, in order."""
        return [self.to_sheet()]

    def __str__(self) -> str:
        parts = (p.to_text() if isinstance(p, Sheet) else p + "\n" for p in self.sections() if p)
        return "\n".join(parts).removesuffix("\n")

    def _repr_html_(self) -> str:
        return "".join(
            part.to_html()
            if isinstance(part, Sheet)
            else "<p>" + html.escape(part).replace("\n", "<br>") + "</p>"
            for part in self.sections()
            if part
        )


class Rows(Tabular, list[Entry]):
    """A list of records that also prints as a table and converts to a data frame.

    A record's `settings` become a column for each factor, as in `fit.predictions.to_pandas()`.
    """

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        entries = core_schema.list_schema(handler.generate_schema(get_args(source)[0]))
        return core_schema.no_info_after_validator_function(cls, entries)

    def to_sheet(self, only: Sequence[str] | None = None) -> Sheet:
        """Return the records as a table, with all their fields or `only` those named.

        Optional fields that no record has are left out.
        """
        fields = only or (list(type(self[0]).model_fields) if self else [])
        factors = list(getattr(self[0], "settings", None) or ()) if self else []
        columns: dict[str, list[Cell]] = {}
        for field in fields:
            cells = [getattr(entry, field) for entry in self]
            if field == "settings":
                columns |= {name: [settings[name] for settings in cells] for name in factors}
            elif field in _ALWAYS_SHOWN or any(c is not None and c is not False for c in cells):
                columns[free_heading(field, factors)] = cells
        return Sheet(list(columns), list(zip(*columns.values(), strict=True)))


_ALWAYS_SHOWN = (
    "reward",
    "estimate",
    "standard_error",
    "mean",
    "lower",
    "upper",
    "p_value",
    "power",
)


def at_least(efficiency: float | None) -> str:
    """Put a lower bound on an efficiency into words, rounded down so that it stays true."""
    if efficiency is None:
        return "no bound on its efficiency is proven"
    return f"efficiency at least {math.floor(efficiency * 1e7) / 1e7:.7g}"


def finite(number: float) -> float | None:
    """Return the number, or None if it is NaN or infinite, which JSON cannot hold."""
    return number if math.isfinite(number) else None
