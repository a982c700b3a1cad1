"""Keeps users' text from running as a formula when a CSV file is opened in a spreadsheet."""

# The apostrophe is here so that escaping can be undone.
_RISKY_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "＝", "＋", "－", "＠", "'")


def escape_cell(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula.

    Use it for text only: a number is written as it is, so that −1 stays a number.
    """
    return "'" + text if text.lstrip(" ").startswith(_RISKY_STARTS) else text


def unescape_cell(cell: str) -> str:
    """Remove the apostrophe that `escape_cell` puts before text that looks like a formula.

    A cell whose apostrophe a spreadsheet has dropped is left alone.
    """
    return cell[1:] if cell.startswith("'") and escape_cell(cell[1:]) == cell else cell
