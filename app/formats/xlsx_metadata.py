"""Reads the hidden rows, hidden columns and formulas of an .xlsx sheet, which calamine omits."""

import posixpath
import re
from dataclasses import dataclass, field
from typing import NamedTuple
from zipfile import ZipFile

from defusedxml.ElementTree import fromstring

_HIDDEN = rb'<(?:\w+:)?%s\s(?=[^<>]*\bhidden="(?:1|true)")[^<>]*\b%s="(\d+)"'
_FORMULA = re.compile(
    rb'<(?:\w+:)?c\s(?=[^<>]*\br="([A-Z]+)(\d+)")([^<>]*)>\s*'
    rb"<(?:\w+:)?f\b[^<>]*?(?:/>|>([^<]*)</[\w:]+>)\s*(?:<(?:\w+:)?v>([^<]*))?"
)


class Formula(NamedTuple):
    """A worksheet cell that holds a formula: its position, and the value last saved for it."""

    column: str
    row: int
    is_total: bool  # whether it is a SUBTOTAL
    saved: str | None  # its value, or None if it was never calculated


@dataclass(frozen=True)
class SheetMetadata:
    """A worksheet's hidden rows, hidden columns and formulas. Rows and columns count from 1."""

    hidden_rows: list[int] = field(default_factory=list)
    hidden_columns: list[range] = field(default_factory=list)
    formulas: list[Formula] = field(default_factory=list)


def read_sheet_metadata(archive: ZipFile, sheet_name: str) -> SheetMetadata:
    """Read one worksheet's hidden rows, hidden columns and formulas from an .xlsx archive."""
    if "xl/workbook.xml" not in archive.namelist():
        return SheetMetadata()
    workbook = fromstring(archive.read("xl/workbook.xml"))
    sheet = next(s for s in workbook.iterfind(".//{*}sheet") if s.get("name") == sheet_name)
    link = next(value for name, value in sheet.items() if name.endswith("}id"))
    links = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(each.get("Target", "") for each in links if each.get("Id") == link)
    xml = archive.read(posixpath.normpath(posixpath.join("/xl", target))[1:])

    def hidden(tag: bytes, attribute: bytes) -> list[int]:
        found = re.findall(_HIDDEN % (tag, attribute), xml) if b"hidden=" in xml else []
        return list(map(int, found))

    formulas = [
        Formula(
            column.decode(),
            int(row),
            text.startswith(b"SUBTOTAL("),
            value.decode() if value or b't="str"' in attributes else None,
        )
        for column, row, attributes, text, value in (_FORMULA.findall(xml) if b"f>" in xml else ())
    ]
    # XlsxWriter saves 0 for every formula, and leaves it to the next reader to calculate them.
    settings = workbook.find("{*}calcPr")
    is_stale = settings is not None and settings.get("fullCalcOnLoad") in ("1", "true")
    if is_stale and all(formula.saved in ("0", None) for formula in formulas):
        formulas = [formula._replace(saved=None) for formula in formulas]
    spans = zip(hidden(b"col", b"min"), hidden(b"col", b"max"), strict=True)
    return SheetMetadata(
        hidden(b"row", b"r"), [range(low, high + 1) for low, high in spans], formulas
    )
