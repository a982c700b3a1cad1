"""Reads an A/B test's table into its arms, how they were assigned, and each response's sums."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Ints
from solvers.quoting import listed, quoted
from solvers.tables.ab_tests.finished_test import Asked, FinishedTest, Response
from solvers.tables.ab_tests.gathering import MOST_GROUPS, KeyedColumn, read_keyed_table
from solvers.tables.ab_tests.layout import Layout
from solvers.tables.ab_tests.totals import TotalsReader, increments
from solvers.tables.dataset import Column, Dataset
from solvers.tables.headings import REWARD, is_headed, loose
from solvers.tables.table import Table

_MOST_METRICS, _MOST_LEVELS = 20, 100


def read_test(pieces: Iterable[Table], asked: Asked, most_arms: int) -> FinishedTest:
    """Read a finished A/B test from the batches of its table, with a row for each unit or total.

    Columns that `asked` does not name get their roles from their headings and values. If a role is
    in doubt, raise `UnclearRoles` with questions for the user.
    """
    first = next(tables := iter(pieces))
    headings, metrics = _response_columns(first, asked)
    spreads = [asked.variance] if isinstance(asked.variance, str) else [*asked.variance.values()]
    stated = {
        "response": headings,
        **asked.columns,
        "per": [*asked.per.values()],
        "variance": spreads,
    }
    table = read_keyed_table(chain([first], tables), stated, most_arms)
    columns = list(map(table.named, headings))
    layout = Layout(table, columns[0].values)
    layout.settle(asked.may_be_totals, asked.cumulative)
    for name, is_given in (("variance", spreads), ("cumulative", asked.cumulative)):
        if is_given and not layout.count:
            raise InvalidProblem(
                f"{name}: it is for totals; name the column that counts their units (`count`)."
            )

    responses = [
        _response(layout, asked, keys, name, rows, is_first=not (at or place))
        for at, keys in enumerate(columns)
        for place, (name, rows) in enumerate(_by_metric(layout, keys, metrics, len(columns)))
    ]
    if (only := responses[0]).is_conversions and only.counts is not None and not asked.cumulative:
        layout.ask_about_clusters(only.counts, only.sums)
    layout.questions.refuse_if_any()
    typed = [_typed(layout, keys) for keys in table.columns]
    perhaps = [_groups(layout, keys) for keys in layout.perhaps_periods]
    dataset = Dataset(typed, table.places, layout.notes)
    return FinishedTest(dataset, table.names, table.arms, responses, perhaps)


def _response_columns(table: Table, asked: Asked) -> tuple[list[str], list[str]]:
    """Split the requested responses into column headings and metric names, and return both lists.

    Metric names occur in a long-format table, where a column says which metric each row holds.
    """
    is_long = asked.columns.get("metric") or any(is_headed(h, "metric") for h in table.headings)
    metrics = [name for name in asked.responses if is_long and table.find(name) is None]
    headings = [name for name in asked.responses if name not in metrics] or [REWARD]
    if headings == [REWARD] and table.find(REWARD) is None and table.find("sum") is not None:
        headings = ["sum"]
    for name in headings:
        table.need(name, f"; choose one of {listed(table.headings)} (`response`)")
    return headings, [name for name in metrics if name != REWARD]


def _by_metric(
    layout: Layout, keys: KeyedColumn, wanted: Sequence[str], columns: int
) -> list[tuple[str, Ints | slice]]:
    """Return the name and the rows of each response that a column of results holds.

    That is one response over all rows, unless another column says which metric each row holds.
    """
    if layout.metric is None:
        for name in wanted:
            raise InvalidProblem(f"response: no column is headed {quoted(name)}.")
        return [(keys.name, slice(None))]
    if columns > 1:
        raise InvalidProblem(
            "response: a table with a column of metrics has one column of results."
        )
    metric = _groups(layout, layout.metric)
    names = list(map(str, metric.levels or ()))
    known = {loose(name): code for code, name in enumerate(names)}
    for name in (name for name in wanted if loose(name) not in known):
        raise InvalidProblem(f"response: {quoted(name)} is no column, and none of {listed(names)}.")
    codes = [known[name] for name in list(map(loose, wanted)) or sorted(known)]
    if len(codes) > _MOST_METRICS:
        raise InvalidProblem(
            f"metric: it has {len(codes)} values; name up to {_MOST_METRICS} in response."
        )
    return [(names[code], np.flatnonzero(metric.values == code)) for code in codes]


def _response(
    layout: Layout, asked: Asked, keys: KeyedColumn, name: str, rows: Ints | slice, is_first: bool
) -> Response:
    """Read one response from its rows: as units' results, as a ratio, or as totals."""
    values, column = keys.values[rows], replace(keys.column, name=name)
    if asked.missing == "zero":
        values = np.nan_to_num(values)
    counts = layout.counts
    response = Response(column, rows, values, None if counts is None else counts[rows])
    if heading := asked.per.get(loose(name)):
        below = layout.table.named(heading)
        sizes = below.numbers()[rows]
        sizes = np.nan_to_num(sizes) if asked.missing == "zero" else sizes
        layout.refuse_any(sizes < 0, below, "a denominator cannot be negative", rows)
        values = np.where(
            np.isnan(sizes), np.nan, np.where(sizes == 0, np.nan_to_num(values), values)
        )
        response = replace(response, sums=values, per=replace(below.column, values=sizes))
    elif response.counts is not None:
        is_binary = asked.first_is_binary if is_first else None
        response = TotalsReader(layout, asked, keys, response).read(is_binary)
    return increments(layout, response) if asked.cumulative else response


def _typed(layout: Layout, keys: KeyedColumn) -> Column:
    """Convert a column of keys to a `Column`, with the values that the analysis needs of it.

    Periods, unit ids and text covariates become group numbers. Probabilities and other covariates
    become numbers. A column with any other role gets no values.
    """
    column = keys.column
    if column.role == "probability" and layout.chances is not None:
        return replace(column, values=layout.chances)
    if column.role == "period":
        return _groups(layout, keys.by_day())
    if column.role == "covariate":
        if not keys.has_texts or keys.distinct[0] < 1e100:
            return replace(column, values=keys.numbers())
        if len(keys.distinct) > _MOST_LEVELS:
            raise InvalidProblem(
                f"covariates: {quoted(keys.name)} has over {_MOST_LEVELS} different texts."
            )
        return replace(column, values=keys.codes().astype(float), levels=[*keys.labels(), ""])
    # If each unit has a single row, there is nothing to group, and its id is not needed.
    if column.role == "unit" and (
        layout.count or len(keys.distinct) < (~np.isnan(keys.values)).sum()
    ):
        codes, is_empty = keys.codes().astype(float), np.isnan(keys.values)
        codes[is_empty] += np.arange(np.count_nonzero(is_empty))
        return replace(column, values=codes)
    return column


def _groups(layout: Layout, keys: KeyedColumn) -> Column:
    """Return a column as group numbers with their labels. Refuse an empty cell."""
    if len(keys.distinct) > MOST_GROUPS:
        raise InvalidProblem(
            f"{keys.column.role}: {quoted(keys.name)} may have at most {MOST_GROUPS:,} values."
        )
    layout.refuse_any(np.isnan(keys.values), keys, "the cell is empty")
    return replace(keys.column, values=keys.codes().astype(float), levels=keys.labels())
