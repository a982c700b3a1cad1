"""Reads a comparison's totals or table as a `FinishedTest`, and infers each response's type."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from bandit import log_fields
from bandit.arms.arm_set import MOST_COMPARED_ARMS
from bandit.arms.inputs import check_name
from bandit.compare.spec import COLUMN_FIELDS, ArmTotals, ComparisonSpec
from bandit.errors import InvalidInput
from bandit.rewards.families import Binary, RewardFamily
from bandit.rewards.spec import RewardSpec, RewardType
from solvers.numerics.arrays import Floats
from solvers.quoting import quoted
from solvers.tables.ab_tests.finished_test import Asked, FinishedTest, Response
from solvers.tables.ab_tests.reading import read_test
from solvers.tables.dataset import Column, Dataset, Places
from solvers.tables.headings import loose
from solvers.tables.table import Table


def tables(spec: ComparisonSpec) -> Iterator[Table]:
    """Yield the table of a comparison request in chunks."""
    assert spec.table is not None
    return log_fields.tables(spec.table, spec.decimal, [spec.arm, *spec.responses])


def read_table(spec: ComparisonSpec, pieces: Iterable[Table]) -> FinishedTest:
    """Read a table's chunks as a finished test, with the column roles that the request names."""
    columns = {"arm": [spec.arm]}
    for field in COLUMN_FIELDS:
        if named := getattr(spec, field):
            columns[field] = [named] if isinstance(named, str) else named
    variance, typed = spec.variance or {}, spec.typed_reward
    asked = Asked(
        spec.responses,
        columns,
        {loose(name): below for name, below in (spec.per or {}).items()},
        variance if isinstance(variance, str) else {loose(n): v for n, v in variance.items()},
        may_be_totals=spec.count is not False,
        cumulative=spec.cumulative,
        missing=spec.missing,
        first_is_binary=typed.type == "binary" if typed else None,
    )
    test = read_test(pieces, asked, MOST_COMPARED_ARMS)
    for name in test.names:
        check_name(name)
    return test


def read_totals(spec: ComparisonSpec, totals: Sequence[ArmTotals]) -> FinishedTest:
    """Validate each arm's totals, and return them as a finished test."""
    names = [arm.arm for arm in totals]
    for name in names:
        check_name(name)
        if names.count(name) > 1:
            raise InvalidInput(f"totals: the arm {quoted(name)} is listed twice.")
    is_binary = all(a.variance is None and a.sum_squares in (None, a.sum) for a in totals)
    family = (spec.typed_reward or RewardSpec(type="binary" if is_binary else "real")).family
    rows = []
    for place, arm in enumerate(totals):
        try:
            rows.append((arm.count, *_sum_and_scatter(arm, family)))
        except InvalidInput as error:
            is_guessed = is_binary and not spec.typed_reward
            hint = " For other rewards, give sum_squares or variance." if is_guessed else ""
            raise InvalidInput(f"totals[{place}].{error}{hint}") from None
    counts, sums, scatter = np.array(rows, dtype=float).T
    column, arms = Column(spec.responses[0], "response"), np.arange(len(names))
    response = Response(column, slice(None), sums, counts, scatter, is_conversions=is_binary)
    return FinishedTest(Dataset([], Places(arms + 1, "", "totals")), names, arms, [response])


def _sum_and_scatter(arm: ArmTotals, family: RewardFamily) -> tuple[float, float]:
    total = arm.count * (arm.mean or 0) if arm.sum is None else arm.sum
    if arm.sum is None and isinstance(family, Binary):
        total = round(total)  # a rate is given to a few digits
    if arm.variance is None or isinstance(family, Binary):
        return total, family.totals(arm.count, total, arm.sum_squares).scatter
    scatter = arm.variance * (arm.count - 1)
    family.totals(arm.count, total, scatter + total**2 / arm.count)  # which refuses the impossible
    return total, scatter


def type_of(values: Floats) -> RewardType:
    """Infer the reward type from single units' results.

    It is `binary` if all are 0 or 1, `revenue` if the least is 0, and otherwise `real`.
    """
    given = values[~np.isnan(values)]
    if ((given == 0) | (given == 1)).all():
        return "binary"
    return "revenue" if given.min() == 0 else "real"


def type_of_response(response: Response) -> RewardType:
    """Infer the reward type of a response, which may be in totals or be a ratio."""
    if response.is_conversions:
        return "binary"
    if response.scatter is not None:
        return "real"
    if response.per or response.counts is not None:
        return "real" if (response.sums < 0).any() else "revenue"
    return type_of(response.sums)


def as_counted(test: FinishedTest, response: Response, family: RewardFamily) -> Response:
    """Check a response's values against the reward family that the user stated, and cap them.

    A value that the family cannot have is refused, with its row.
    """
    sums, counts = response.sums, 1.0 if response.counts is None else response.counts
    is_wrong = ~family.is_possible(sums / np.maximum(counts, 1)) & ~np.isnan(sums)
    if response.counts is not None and isinstance(family, Binary):
        is_wrong = (sums < 0) | (sums > counts)
    if is_wrong.any():
        at = int(is_wrong.argmax())
        row = int(np.arange(len(test.arms))[response.rows][at])
        cause = f"{sums[at]:g} is not possible where reward.type is {family.name}"
        test.dataset.refuse(row, response.column, cause)
    return (
        response if response.counts is not None else replace(response, sums=family.clip_each(sums))
    )
