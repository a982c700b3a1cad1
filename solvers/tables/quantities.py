"""Parses numbers that are written with a unit, a percent sign or a currency, or as times."""

import re
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from solvers.numerics.arrays import Floats
from solvers.tables.notation import NUMBER, PLAIN, Kinds, read_numbers

if TYPE_CHECKING:
    import polars as pl

# These two patterns must be valid both in Python's `re` and in Polars.
_QUANTITY = (
    r"^([-+−]?)([A-Z]{0,2}[$€£¥₹₩₽₺]|(?:USD|EUR|GBP|CHF)\s)?\s*"
    r"([-+−]?[.,]?[0-9](?:[0-9.,'’\s]*[0-9])?(?:[eE][-+−]?[0-9]+)?)\s*"
    r"([^0-9\s.,:;/+*()=_#-][^\s,;]{0,11}(?: ?[^0-9\s,;]{1,6})?)?$"
)
_TIME = r"^([0-9]{1,4}):([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]+)?))?$"
_DATE = re.compile(
    r"(\d{4}-\d\d-\d\d|\d{4}/\d\d/\d\d|\d\d?[./-]\d\d?[./-](\d\d){1,2}"
    r"|20\d\d[01]\d[0-3]\d|\d\d?[ -][a-z]{3,9}[ -]\d{2,4}"
    r"|[a-z]{3,9} \d\d?, \d{4})([ T]\d\d?:\d\d.*)?"
    r"|(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?",
    re.IGNORECASE,
)


class Quantities(NamedTuple):
    """A column of numbers parsed from text such as `20 min`, with the unit that they share."""

    numbers: Floats
    kinds: Kinds
    unit: str


def is_quantity(text: str) -> bool:
    """Return whether text is a number with a unit, or a time: `20 min`, `$7`, `12%` or `0:10`."""
    return len(text) < 60 and bool(re.match(_QUANTITY, text) or re.match(_TIME, text))


def is_date(text: str) -> bool:
    """Return whether text names a day: by its date, in any usual order, or as a day of the week."""
    return len(text) < 60 and bool(_DATE.fullmatch(text))


def read_quantities(texts: "pl.Series") -> Quantities | None:
    """Parse cells such as `20 min` or `1:30:00` as numbers, and return them with their unit.

    Return None unless all the cells have the same unit, or all are times.
    """
    if re.match(_TIME, texts[0]):
        return _read_times(texts)
    sign, before, digits, after = _parts(texts, _QUANTITY)
    units = (before.fill_null("").str.strip_chars() + " " + after.fill_null("")).str.strip_chars()
    # Refuse a unit on both sides: `$5k` and `$5 M` do not mean five dollars.
    if digits.null_count() or units.n_unique() > 1 or (before[0] and after[0]):
        return None
    numbers, kinds = read_numbers([sign + digits])
    return Quantities(numbers[:, 0], kinds[:, 0], units[0]) if (kinds & NUMBER).all() else None


def _read_times(texts: "pl.Series") -> Quantities | None:
    """Read h:mm:ss or h:mm, as a spreadsheet does, in minutes."""
    hours, minutes, seconds = _parts(texts, _TIME)
    are_dilutions = seconds.null_count() == len(texts) and (hours == "1").all()  # 1:10 and 1:20
    if hours.null_count() or are_dilutions or 0 < seconds.null_count() < len(texts):
        return None
    parts = [part.fill_null("0").cast(float).to_numpy() for part in (hours, minutes, seconds)]
    numbers = 60 * parts[0] + parts[1] + parts[2] / 60
    unit = "min (if h:mm)" if seconds.null_count() else "min"
    return Quantities(numbers, np.full(len(texts), PLAIN, dtype=np.uint16), unit)


def _parts(texts: "pl.Series", pattern: str) -> "list[pl.Series]":
    return texts.str.extract_groups(pattern).struct.unnest().get_columns()
