"""Choosing the format of a command's answer, and writing it to a file or to standard output."""

import sys
from pathlib import Path

from app.errors import InvalidRequest

_SUFFIXES = {".csv": "csv", ".json": "json", ".xlsx": "xlsx"}


def check_output(output: Path | None, force: bool) -> None:
    """Refuse an output path that ends in .xls or .ods, or that would overwrite a non-empty file.

    `force` allows overwriting. The check protects a run sheet that the user has already filled in.
    """
    if output is None:
        return
    if output.suffix.lower() in (".xls", ".ods"):
        raise InvalidRequest(f"{output}: write .xlsx or .csv instead, which spreadsheets open.")
    if not force and output.is_file() and output.stat().st_size:
        raise InvalidRequest(f"{output}: it exists; pick another name, or replace it with --force.")


def choose_format(format: str | None, output: Path | None) -> str:
    """Return the format that was asked for, or else that of the output's suffix, or "table"."""
    suffix = output.suffix.lower() if output else ""
    if format == "xlsx" and output is None and sys.stdout.isatty():
        raise InvalidRequest("--format: a workbook needs a file; give one with -o.")
    return format or _SUFFIXES.get(suffix, "table")


def write(answer: str | bytes, output: Path | None) -> None:
    """Write an answer to the file `output`, or to standard output if that is None."""
    content = answer.encode() if isinstance(answer, str) else answer
    if output is None:
        sys.stdout.buffer.write(content)
        return
    try:
        output.write_bytes(content)
    except OSError as error:
        raise InvalidRequest(f"{output}: {error.strerror}.") from None


def write_view(content: bytes, view: str, output: Path | None) -> None:
    """Write an answer in the format `view`. JSON gets the final newline that it lacks."""
    write(content + b"\n" if view == "json" else content, output)
