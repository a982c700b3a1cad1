"""A session's exported log, counted again with each decision's own probabilities."""

from collections.abc import Callable, Iterator

import numpy as np

from bandit.arms.choice import Choice, Cohort, Propensities
from bandit.compare.reading import ArmNames, SeenRewards, rewards_in, tables
from bandit.compare.spec import ComparisonSpec
from bandit.errors import InvalidInput
from bandit.rewards.totals import Totals
from solvers.numerics.arrays import Floats, Ints, distinct_rows
from solvers.tables.notation import NUMBER
from solvers.tables.table import Table

_OUR_COLUMNS = ("decision", "arm", "probability", "status", "counted")


def is_log(table: Table) -> bool:
    has_shares = any(heading.startswith("p_") for heading in table.headings)
    return has_shares and all(heading in table.headings for heading in _OUR_COLUMNS)


class Replay:
    """It reads the log twice: first for the kind of its rewards and of its policy."""

    def __init__(self, spec: ComparisonSpec, first: Table) -> None:
        if "split" in first.headings:
            raise InvalidInput("table: this log has too many arms to be compared.")
        self._spec = spec
        self._columns = [
            at for at, heading in enumerate(first.headings) if heading.startswith("p_")
        ]
        self._names = ArmNames([first.headings[at][2:] for at in self._columns])
        self.names, seen, splits = self._names.names, SeenRewards(), set[bytes]()
        self.has_context = any(heading == "context_0" for heading in first.headings)
        for table in tables(spec):
            seen.note(rewards_in(table, spec))
            if len(splits) < 2 and table.seen[self._columns[0]] & NUMBER:
                shares = self._shares(table)
                splits |= {row.tobytes() for row in shares[distinct_rows(shares)[0][:2]]}
        self.reward = spec.reward_given(seen.type)
        self.is_randomised, self.has_one_split = bool(splits), len(splits) == 1

    def cohorts(self, next_cut: Callable[[int], int]) -> Iterator[list[Cohort]]:
        """Those that can be counted together."""
        done = 0
        for table in tables(self._spec):
            arms, rewards = self._names.read(table, "arm"), rewards_in(table, self._spec)
            shares = self._shares(table)
            is_counted = np.array(
                [text.lower() in ("true", "1") for text in table.texts(table.need("counted"))]
            )
            start = 0
            while start < len(table):
                stop = min(next_cut(done + start) - done, len(table))
                rows = start + np.flatnonzero(is_counted[start:stop])
                if len(rows):
                    yield _cohorts(arms[rows], rewards[rows], shares[rows], done + start)
                start = stop
            done += len(table)

    def _shares(self, table: Table) -> Floats:
        """All 0 for a decision that was not drawn at random."""
        shares = np.nan_to_num(table.numbers(self._columns, may_lack=True))
        sums = shares.sum(axis=1)
        if (is_wrong := (shares < 0).any(axis=1) | ((sums > 0) & (np.abs(sums - 1) > 0.01))).any():
            table.refuse(
                int(is_wrong.argmax()), self._columns[0], "the row's shares do not add up to 1"
            )
        return shares


def _cohorts(arms: Ints, rewards: Floats, shares: Floats, serial: int) -> list[Cohort]:
    firsts, groups = distinct_rows(np.column_stack([arms, shares]))
    members = np.split(
        rewards[np.argsort(groups, kind="stable")], np.cumsum(np.bincount(groups))[:-1]
    )
    cohorts = []
    for first, own in zip(firsts.tolist(), members, strict=True):
        arm, given = arms.item(first), own[~np.isnan(own)]
        chance = shares.item(first, arm) if arm < shares.shape[1] else 0
        split = Propensities(np.arange(shares.shape[1]), shares[first]) if chance else None
        choice = Choice(arm, chance or 1.0, 0.0, split, serial=serial)
        cohorts.append(Cohort(choice, len(own), Totals.of(given) if len(given) else None))
    return cohorts
