"""Reads CSV files, detecting their encoding and separator. Polars parses them, a block at a time.

Every row and cell is kept, even an empty one, so that messages can say where a cell is.
"""

import codecs
import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from solvers.errors import InvalidProblem, ProblemTooLarge
from solvers.numerics.arrays import count_marks
from solvers.sizes import MAX_SHEET_BYTES
from solvers.tables.cells import Cells, TextBlock, check_cells
from solvers.tables.notation import (
    DECIMAL,
    MISSING,
    PLAIN,
    TEXT,
    UNCLEAR,
    Kinds,
    read_number,
    read_numbers,
)

if TYPE_CHECKING:
    import polars as pl

BLOCK = 2**23
MAX_LINE = 2**22

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # Excel's; with more, °C is taken for Chinese
_SAVE_AS_UTF8 = "it is not text in UTF-8, UTF-16 or Windows-1252; save it as CSV UTF-8 or as .xlsx."
_SEPARATORS = "\t;|, "  # the first wins a tie
_SAMPLE_LINES = 200
_QUOTED = r'"(?:[^"]|"")*"'
_MOST_PADDING = 20  # cells for each character, when short rows are filled up to the widest


def read_csv(file: BinaryIO, field: str) -> Cells:
    """Read a whole CSV file into cells, detecting its encoding and its separator.

    Rows are counted as a spreadsheet counts them: a line break inside a quoted cell starts no row.
    `field` names the file in messages.
    """
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    blocks = 1 if size <= BLOCK else 1.1 * size / BLOCK
    pieces = _pieces(file, field, is_whole=True)
    return Cells.joined(pieces, lambda first: int(blocks * len(first.kinds)))


def csv_pieces(file: BinaryIO, field: str) -> Iterator[Cells]:
    """Yield a CSV file's cells in batches of rows, so that the file may have any number of rows."""
    return _pieces(file, field, is_whole=False)


def _pieces(file: BinaryIO, field: str, is_whole: bool) -> Iterator[Cells]:
    """Yield a CSV file's cells by block. `is_whole` says that all blocks will be held at once."""
    widths, separator, settled = list[int](), "", dict[int, int]()
    bytes_above = rows_above = 0
    for block in _blocks(file, field):
        if not separator:
            separator, block = _find_separator(block)
        content = _normalise_quotes(block, separator)
        if not widths:
            width = max(widths := _row_widths(content, separator))
        lines, size = count_marks(content, b"\n"), len(block)
        if is_whole:  # then the limits apply to all the blocks together
            lines, size = lines + rows_above, size + bytes_above
        check_cells(lines, width, field)
        if lines * width > _MOST_PADDING * size + BLOCK:
            raise ProblemTooLarge(f"{field}: one row has {width:,} cells, far more than the rest.")
        # In a huge file, the text of numbers would take several times their memory.
        is_huge = is_whole and size > MAX_SHEET_BYTES // 4
        cells = _read_settled(content, separator, width, settled) if is_huge and settled else None
        if cells is None:
            columns = _split(content, separator, width, rows_above, field)
            numbers, kinds = read_numbers(columns, _marks_in(content, separator))
            seen = np.bitwise_or.reduce(kinds, axis=0)
            texts = dict(enumerate(columns))
            texts = _needed_texts(texts, seen) if is_huge else texts
            cells = Cells(numbers, kinds, [TextBlock(range(len(kinds)), texts)])
            settled = _settled_kinds(seen)
        sample = widths[:_SAMPLE_LINES]
        yield replace(cells, separator=separator, written_widths=sample, rows_above=rows_above)
        rows_above += len(cells.kinds)
        bytes_above += len(block)
    if not widths:
        raise InvalidProblem(f"{field}: the file is empty.")


def _needed_texts(texts: "Mapping[int, pl.Series]", seen: Kinds) -> "dict[int, pl.Series]":
    """Return only the columns whose original text must be kept, to save memory in a huge file.

    Those are the first column, which may hold names, columns with words, and columns that mix
    decimal points and commas, which an error message will quote.
    """
    is_mixed = (seen & DECIMAL["."] > 0) & (seen & DECIMAL[","] > 0)
    is_needed = (seen & (TEXT | MISSING) > 0) | is_mixed
    return {at: column for at, column in texts.items() if is_needed[at] or not at}


def _settled_kinds(seen: Kinds) -> dict[int, int]:
    """Return the columns that later blocks of a CSV file can parse directly as numbers.

    The dict maps a column's position to its notation so far: whole numbers, or numbers with a
    decimal point. The first column is left out, as it may hold names.
    """
    point = DECIMAL["."]
    return {
        at: point if kinds & point else PLAIN
        for at, kinds in enumerate(seen.tolist())
        if at and (kinds == PLAIN or kinds & ~(PLAIN | UNCLEAR["."]) == point)
    }


def _read_settled(
    content: bytes, separator: str, width: int, settled: Mapping[int, int]
) -> Cells | None:
    """Parse a block of CSV, reading the columns in `settled` directly as numbers for speed.

    Return None if one of those columns has a cell that is not a finite number of its expected kind.
    """
    import polars as pl

    parsed_as = {None: pl.String(), PLAIN: pl.Int64(), DECIMAL["."]: pl.Float64()}
    try:
        columns = _parse(content, separator, [parsed_as[settled.get(at)] for at in range(width)])
    except pl.exceptions.PolarsError:
        return None
    numbers = np.empty((len(columns[0]), width), order="F")
    kinds = np.empty_like(numbers, dtype=np.uint16)
    for at, kind in settled.items():
        numbers[:, at], kinds[:, at] = columns[at].to_numpy(), kind
        if not np.isfinite(numbers[:, at]).all():
            return None
    texts = {at: column for at, column in enumerate(columns) if at not in settled}
    others = read_numbers(list(texts.values()), _marks_in(content, separator))
    numbers[:, list(texts)], kinds[:, list(texts)] = others
    kept = _needed_texts(texts, np.bitwise_or.reduce(kinds, axis=0))
    return Cells(numbers, kinds, [TextBlock(range(len(kinds)), kept)])


def _marks_in(content: bytes, separator: str) -> str:
    """Return which of "." and "," may occur in a CSV block's cells, as a string.

    The string also has a space if any separator is followed by one.
    """
    marks = (m for m in ".," if m.encode() in content and (m != separator or _quotes(content, m)))
    is_padded = b" " in content and f"{separator} ".encode() in content
    return "".join(marks) + (" " if is_padded else "")


def _quotes(content: bytes, character: str) -> bool:
    """Return whether any quoted cell holds this character."""
    return b'"' in content and character.encode() in b"".join(content.split(b'"')[1::2])


def _blocks(file: BinaryIO, field: str) -> Iterator[bytes]:
    """Yield a CSV file as blocks of UTF-8 bytes, each ending at a line break.

    Where possible, a block does not end inside a quoted cell.
    """
    chunks = _as_utf8(file, field)
    rest, following, is_first = b"", next(chunks, b"").removeprefix(codecs.BOM_UTF8), True
    while following:
        block, following = rest + following, next(chunks, b"")
        if b"\0" in block:
            raise InvalidProblem(f"{field}: {_SAVE_AS_UTF8}")
        if b"\r" in block:
            block = block.removesuffix(b"\r") if following.startswith(b"\n") else block
            block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        end = block.rfind(b"\n") + 1
        if (is_first and not end) or len(block) - end > MAX_LINE:
            raise InvalidProblem(
                f"{field}: the file has no line break, or a row of over {MAX_LINE:,} bytes; with "
                "curl, send it with --data-binary."
            )
        if not following:
            yield block if end == len(block) else block + b"\n"
            return
        if b'"' in block and block.count(b'"', 0, end) % 2:
            end = _end_of_whole_rows(block, end)
        yield block[:end]
        rest, is_first = block[end:], False


def _as_utf8(file: BinaryIO, field: str) -> Iterator[bytes]:
    """Yield the file in UTF-8 chunks. The encoding is detected from the first that is not ASCII."""
    while (chunk := _read_lines(file)) and chunk.isascii():
        yield chunk
    if not chunk:
        return
    from charset_normalizer import from_bytes

    # A chunk may end within a character. A table is not prose, so the "mess" threshold is off.
    sample = chunk[:BLOCK].rstrip(bytes(range(128, 256))) if len(chunk) >= BLOCK else chunk
    found = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False)
    # By its letters alone, a lone − in UTF-8 may look more like the âˆ’ of Windows-1252.
    if (best := min(found, key=lambda match: match.encoding != "utf_8", default=None)) is None:
        raise InvalidProblem(f"{field}: {_SAVE_AS_UTF8}")
    chunks = chain([chunk], iter(partial(file.read, BLOCK), b""))
    try:
        yield from map(str.encode, codecs.iterdecode(chunks, best.encoding))
    except UnicodeError:
        raise InvalidProblem(f"{field}: {_SAVE_AS_UTF8}") from None


def _read_lines(file: BinaryIO) -> bytes:
    """Read the next block of a file, extended to the end of its last line if that is near."""
    start = file.tell()
    file.seek(start + BLOCK)
    extra = len(file.readline(BLOCK // 100))
    file.seek(start)
    return file.read(BLOCK + extra)


def _end_of_whole_rows(block: bytes, end: int) -> int:
    """Return an offset at which to cut a CSV block, given that `end` is inside an open quote.

    It is the start of the row in which the quote opened. If no such row is near, the quote is taken
    to be a stray one, and `end` is returned.
    """
    start, quotes = end, 0
    while quotes % 2 == 0 and start > max(end - MAX_LINE // 2, 0):
        above = block.rfind(b"\n", 0, start - 1) + 1
        start, quotes = above, quotes + block.count(b'"', above, start)
    return start if quotes % 2 and start else end


def _find_separator(block: bytes) -> tuple[str, bytes]:
    """Return the detected separator, and the first block less any `sep=` line or `# ` marks."""
    if stated := re.match(rb'(?i)"?sep=([\t;|, ])"?[\t;|,]*\n', block):
        return stated[1].decode(), block[stated.end() - 1 :]
    # NumPy writes a header as a comment.
    if comments := re.match(rb"(?:# .*\n)+", block):
        block = re.sub(rb"(?m)^# ", b"", comments[0]) + block[comments.end() :]
    top = block[: MAX_LINE // 4].decode(errors="replace")
    sample = re.sub(r'"[^"]*"', "0", top).split("\n", _SAMPLE_LINES)
    lines = [line for line in sample[:-1] or sample if line.strip(_SEPARATORS)][-20:]

    def fit(separator: str) -> float:
        """Score a candidate separator on the sample lines. Higher is better.

        It scores well if it gives most rows the same number of cells, and many numeric cells.
        """
        rows = [line.split(None if separator == " " else separator) for line in lines]
        alike = Counter(len(row) for row in rows if len(row) > 1)
        if 2 * alike.total() < len(rows) or not alike:
            return 0.5 if separator == "," else 0
        cells = [cell.strip() for row in rows for cell in row[:50] if cell.strip()]
        numeric = sum(read_number(cell)[1] != TEXT for cell in cells) / len(cells)
        # Words have spaces between them too.
        is_prose = separator == " " and numeric <= 0.5
        return 0 if is_prose else max(alike.values()) / len(rows) + 2 * numeric

    return max(_SEPARATORS, key=fit), block


def _normalise_quotes(block: bytes, separator: str) -> bytes:
    """Rewrite a block to follow RFC 4180, with no padding around quoted cells.

    A stray quote in an unquoted cell, as in 12" pan, becomes a NUL, which `Cells` turns back.
    """
    import polars as pl

    is_padded = separator == " " and any(gap in b"\n" + block for gap in (b"  ", b" \n", b"\n "))
    if not is_padded and _quotes_only_whole_cells(block, separator):
        return block
    text = pl.Series([block.decode()])
    if is_padded:
        text = text.str.replace_all(r"(?m)^ +| +$", "").str.replace_all(" {2,}", " ")
    padding = "" if separator == " " else " *"
    quoted_or_stray = rf'(?m)(^|[{separator}]){padding}({_QUOTED}){padding}|"'
    text = text.str.replace_all(quoted_or_stray, "${1}${2}\0")
    return str(text.str.replace_all('"\0', '"', literal=True).item()).encode()


def _quotes_only_whole_cells(block: bytes, separator: str) -> bool:
    """Return whether every quote in a block opens or closes a whole cell, or is doubled in one."""
    if b'"' not in block:
        return True
    characters = np.frombuffer(block, np.uint8)
    quotes = np.flatnonzero(characters == ord('"'))
    # The block's last character, a line break, stands in for the one before its first.
    outside = characters[np.concatenate([quotes[::2] - 1, quotes[1::2] + 1])]
    return len(quotes) % 2 == 0 and bool(np.isin(outside, list(f'\n"{separator}'.encode())).all())


def _row_widths(content: bytes, separator: str) -> list[int]:
    """Return the number of cells in each row of a block."""
    others = bytes(set(range(256)) - set(f'\n"{separator}'.encode()))
    outline = re.sub(rb'"[^"]*"', b"", content.translate(None, others))
    return [len(row) + 1 for row in outline.split(b"\n")[:-1]]


def _split(
    content: bytes, separator: str, width: int, rows_above: int, field: str
) -> "list[pl.Series]":
    """Split a block into columns of text. If it is malformed, name the row that is at fault."""
    import polars as pl

    try:
        return _parse(content, separator, [pl.String()] * width)
    except pl.exceptions.PolarsError:
        for row, cells in enumerate(_row_widths(content, separator), rows_above + 1):
            if cells > width:
                raise InvalidProblem(
                    f"row {row}, column {cells}: it lies outside the {width} columns above."
                ) from None
        cell = rf'(?:"(?:[^"]++|"")*+"|[^"\n{separator}]*+)'
        sound = re.match(rf"(?:{cell}[\n{separator}])*+", content.decode())
        row = rows_above + len(_row_widths(sound[0].encode() if sound else b"", separator)) + 1
        raise InvalidProblem(
            f"{field}: in row {row}, a quote never closes, or text follows a closing quote."
        ) from None


def _parse(content: bytes, separator: str, types: "Sequence[pl.DataType]") -> "list[pl.Series]":
    import polars as pl

    # The empty line stops Polars from unpacking text that starts like zlib, as x^2 does.
    frame = pl.read_csv(
        b"\n" + content,
        has_header=False,
        separator=separator,
        schema={str(at): dtype for at, dtype in enumerate(types)},
        missing_columns="insert",
    )
    return frame.slice(1).get_columns()
