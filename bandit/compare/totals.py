"""Arms' totals, given as such or in a table whose rows stand for many units each."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from bandit.compare.reading import ArmNames, Sample, unit_heading
from bandit.compare.spec import ArmTotals, ComparisonSpec
from bandit.errors import InvalidInput
from bandit.fields import LARGEST_VALUE
from bandit.inference.slots import MOST_COMPARED_ARMS
from bandit.rewards.totals import Totals
from solvers.quoting import listed, quoted
from solvers.tables.header import loose
from solvers.tables.notation import NUMBER
from solvers.tables.summaries import refuse_summary_rows
from solvers.tables.table import Table
from solvers.validation import validated

_COUNT = re.compile(r"(?i)count|n|(\w+[\W_])?(visitors|users|units|participants|exposures|trials)")
# One unit may have a few of these too.
_PERHAPS_COUNT = re.compile(r"(?i)(page[\W_]?)?views|visits|sessions|impressions|sent")
_MANY = 10


def count_column(table: Table, spec: ComparisonSpec) -> int | None:
    """The one that says how many units each row stands for, if there is one."""
    results = [at for at, each in enumerate(table.headings) if loose(each) == loose(spec.response)]
    # Results that are all 0 or 1, or words, are those of single units.
    if unit_heading(table) or (results and not (table.raw_numbers()[:, results] > 1).any()):
        return None
    for column, heading in enumerate(table.headings):
        if column in results or not table.seen[column] & NUMBER:
            continue
        if _COUNT.fullmatch(heading) or (
            _PERHAPS_COUNT.fullmatch(heading) and np.nanmin(table.raw_numbers()[:, column]) >= _MANY
        ):
            return column
    return None


def sample_of_sums(spec: ComparisonSpec, pieces: Iterator[Table], counts: int) -> Sample:
    """An arm's rows, such as its days, are added up."""
    names, sums = ArmNames([]), np.zeros((MOST_COMPARED_ARMS, 3))
    for table in pieces:
        refuse_summary_rows(table, least_data=2)
        headings = [loose(heading) for heading in table.headings]
        response = "sum" if "sum" in headings and spec.response == "reward" else spec.response
        columns = [
            counts,
            table.need(response, f"; set response to one of {listed(table.headings)}"),
        ]
        columns += [at for at, heading in enumerate(headings) if heading == loose("sum_squares")]
        rows = table.numbers(columns[:3])
        is_odd = (rows[:, 0] < 0) | (rows[:, 0] % 1 > 0) | (rows[:, 0] > LARGEST_VALUE)
        if is_odd.any():
            table.refuse(int(is_odd.argmax()), counts, "a count of units must be a whole number")
        if len(columns) == 2 and (is_odd := (rows[:, 1] > rows[:, 0]) | (rows[:, 1] % 1 > 0)).any():
            cause = (
                f"each row stands for its {quoted(table.headings[counts])}, so this must count "
                "those that converted; for amounts, add a column sum_squares; if a row is one "
                "unit, add a column user_id"
            )
            table.refuse(int(is_odd.argmax()), columns[1], cause)
        np.add.at(sums, names.read(table, spec.arm), rows[:, [0, 1, -1]])
    given = (
        {"arm": name, "count": int(count), "sum": total, "sum_squares": squares}
        for name, (count, total, squares) in zip(names.names, sums.tolist(), strict=False)
    )
    sample = sample_of_totals(spec, [validated(ArmTotals.model_validate, each) for each in given])
    sample.notes.append(f"Each row is taken to stand for its {quoted(table.headings[counts])}.")
    return sample


def sample_of_totals(spec: ComparisonSpec, totals: Sequence[ArmTotals]) -> Sample:
    is_binary = all(arm.sum_squares in (None, arm.sum) for arm in totals)
    reward = spec.reward_given("binary" if is_binary else "real")
    found: list[Totals | None] = []
    for place, arm in enumerate(totals):
        try:
            own = reward.family.totals(arm.count, arm.sum, arm.sum_squares)
        except InvalidInput as error:
            hint = " For other rewards, give sum_squares." * (not spec.typed_reward and is_binary)
            raise InvalidInput(f"totals[{place}].{error}{hint}") from None
        # Totals hide their largest reward. σ·n^¼ is far beyond a normal one's.
        reach = (own.scatter / own.size) ** 0.5 * own.size**0.25
        found.append(
            own._replace(
                least=max(own.least, own.mean - reach), greatest=min(own.greatest, own.mean + reach)
            )
        )
    return Sample([arm.arm for arm in totals], [arm.count for arm in totals], found, reward)
