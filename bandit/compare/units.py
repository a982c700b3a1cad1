"""A table with a row for each unit, as arms' totals."""

from collections.abc import Iterator

import numpy as np

from bandit.compare.reading import ArmNames, Sample, SeenRewards, rewards_in, unit_heading
from bandit.compare.spec import ComparisonSpec
from bandit.errors import InvalidInput
from bandit.inference.slots import MOST_COMPARED_ARMS
from bandit.rewards.totals import Tally, Totals
from solvers.numerics.arrays import Flags, Ints
from solvers.quoting import quoted
from solvers.tables.summaries import is_summary_label
from solvers.tables.table import Table

_MOST_MISSING = 0.2
_MOST_SUMMARY_ROWS = 8
_MOST_REPEATED = 0.05


def sample_of_units(spec: ComparisonSpec, pieces: Iterator[Table]) -> Sample:
    names, seen, repeats = ArmNames([]), SeenRewards(), _Repeats()
    tally, sizes = Tally(MOST_COMPARED_ARMS), np.zeros(MOST_COMPARED_ARMS, dtype=np.int64)
    ends, notes = np.tile([np.inf, -np.inf], (MOST_COMPARED_ARMS, 1)), list[str]()
    roots = np.zeros(MOST_COMPARED_ARMS)
    for table in pieces:
        arms = names.read(table, spec.arm)
        # A piece cannot show whether a row sums up the whole table, so its label must do.
        for row in range(max(len(table) - _MOST_SUMMARY_ROWS, 0), len(table)):
            name, arm = names.names[arms[row]], arms[row]
            if is_summary_label(name) and not sizes[arm] and np.count_nonzero(arms == arm) == 1:
                cause = f"{quoted(name[:40])} is no arm, but sums up the others; delete the row"
                table.refuse(row, table.need(spec.arm), cause)
        rewards = rewards_in(table, spec)
        seen.note(rewards)
        repeats.note(table)
        notes += table.notes
        sizes += np.bincount(arms, minlength=len(sizes))
        is_given: Flags = ~np.isnan(rewards)
        for arm in np.unique(arms[is_given]).tolist():
            tally.add(arm, own := Totals.of(rewards[is_given & (arms == arm)]))
            ends[arm] = min(ends[arm, 0], own.least), max(ends[arm, 1], own.greatest)
            roots[arm] += own.roots
    if empty := int(sizes.sum() - tally.count.sum()):
        if spec.missing is None and empty > _MOST_MISSING * sizes.sum():
            raise InvalidInput(
                f"missing: {empty:,} of the {sizes.sum():,} cells of {quoted(spec.response)} are "
                "empty; set missing to zero if they are no purchase or click, or else to skip."
            )
        notes.append(f"{empty:,} rows have no result, and are left out.")
    columns = np.column_stack([tally.count, tally.total, tally.scatter, tally.nonzero, ends, roots])
    count = len(names.names)
    totals = [Totals(*row) if row[0] else None for row in columns[:count].tolist()]
    reward = spec.reward_given(seen.type)
    return Sample(names.names, sizes[:count].tolist(), totals, reward, notes + repeats.notes())


class _Repeats:
    """Rows of one visitor are not independent, so a table of views would look surer than it is."""

    def __init__(self) -> None:
        self._heading, self._hashes = "", list[Ints]()

    def note(self, table: Table) -> None:
        self._heading = unit_heading(table)
        if self._heading:
            texts = filter(None, table.texts(table.need(self._heading)))
            self._hashes.append(np.fromiter(map(hash, texts), np.int64))

    def notes(self) -> list[str]:
        hashes = np.concatenate([np.zeros(0, np.int64), *self._hashes])
        self._hashes.clear()
        hashes.sort()
        repeated = int(np.count_nonzero(hashes[1:] == hashes[:-1]))
        if repeated > _MOST_REPEATED * len(hashes):
            raise InvalidInput(
                f"table: {repeated:,} rows repeat an earlier row's {quoted(self._heading)}, which "
                "would make the result look surer than it is; give each one row, with its total."
            )
        return [f"{repeated:,} rows repeat an earlier row's {quoted(self._heading)}."] * bool(
            repeated
        )
