"""Analyses a session's exported log, weighting each decision by its logged probabilities."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from bandit.arms.arm_set import MOST_COMPARED_ARMS
from bandit.arms.choice import Choice, Cohort, Propensities
from bandit.arms.offer import split_by_group
from bandit.compare.inputs import tables, type_of
from bandit.compare.scores import ResponseResult
from bandit.compare.spec import COLUMN_FIELDS, ComparisonSpec
from bandit.errors import InvalidInput
from bandit.experiment import Experiment
from bandit.fields import LARGEST_VALUE
from bandit.report.figures import figures
from bandit.rewards.families import RewardFamily
from bandit.rewards.spec import RewardSpec
from bandit.rewards.totals import Totals
from bandit.spec import LoggedSessionSpec
from solvers.numerics.arrays import Flags, Floats, Ints, distinct_rows
from solvers.quoting import listed
from solvers.tables.ab_tests.gathering import ArmNames
from solvers.tables.columns import read_outcomes
from solvers.tables.dataset import Role
from solvers.tables.logs import MOST_ARMS
from solvers.tables.notation import NUMBER
from solvers.tables.table import Table
from solvers.validation import validated


class OwnLog:
    """Analyses the decision log that a nextarm session exported, as that session would have.

    It reads the log once to infer the responses' types and whether the policy was randomised, and
    then once more for each response.
    """

    def __init__(self, spec: ComparisonSpec, first: Table) -> None:
        self._spec, self._first = spec, first
        self._columns = [at for at, name in enumerate(first.headings) if name.startswith("p_")]
        self.names = [first.headings[at][2:] for at in self._columns]
        self._arms, splits = ArmNames(MOST_ARMS, self.names, is_exact=True), set[bytes]()
        # Then the columns of shares lack some arms, and each arm is judged by its own rewards.
        self._has_many_arms = "split" in first.headings or not self._columns
        # Of each response, enough values to tell its type by.
        self._telling = {name: np.zeros(0) for name in spec.responses}
        for table in tables(spec):
            self._arms.read(table, "arm")
            for name, seen in self._telling.items():
                values = np.append(seen, self._results(table, name))
                others = values[(values != 0) & (values != 1) & ~np.isnan(values)]
                self._telling[name] = np.append(others[:1], np.fmin.reduce(values))
            if (
                not self._has_many_arms
                and len(splits) < 2
                and table.seen[self._columns[0]] & NUMBER
            ):
                shares = self._shares(table)
                splits |= {row.tobytes() for row in shares[distinct_rows(shares)[0][:2]]}
        self.names += self._arms.names[len(self.names) :]
        self._is_randomised, self._has_one_split = bool(splits), len(splits) == 1

    @property
    def is_plain_table(self) -> bool:
        """Whether the request needs the exported log to be analysed as an ordinary A/B test table.

        It does if it sets `peeked` to false, or names a column for a role such as `unit`.
        """
        spec = self._spec
        roles = (name for name in (*COLUMN_FIELDS, "per") if name != "ignore")
        return not spec.peeked or any(getattr(spec, name) for name in roles)

    def as_plain_table(self) -> tuple[ComparisonSpec, Iterator[Table]]:
        """Convert the log to an ordinary A/B test table, and return its request and its chunks.

        The table has a row for each decision that the session had counted.
        """
        spec = self._spec
        if self._has_many_arms:
            raise InvalidInput(
                f"table: a log of over {MOST_COMPARED_ARMS} arms, or of candidates, is judged as "
                "its session was, so give no roles and no peeked."
            )
        if not (spec.peeked or self._has_one_split):
            raise InvalidInput(
                "peeked: this log's split changed, which the classical test does not allow."
            )
        if not self._is_randomised:
            raise InvalidInput("table: this log's arms were not drawn at random, so give no roles.")
        named = [spec.arm, *spec.responses, *(spec.covariates or ()), *(spec.per or {}).values()]
        chance = None if self._has_one_split or spec.period else "probability"
        used = {self._first.find(name) for name in (*named, spec.unit, spec.period, chance) if name}
        ignore = [name for at, name in enumerate(self._first.headings) if at not in used]
        changes = {"probability": chance, "ignore": ignore}

        def counted() -> Iterator[Table]:
            for table in tables(spec):
                table.keep_rows(_is_counted(table))
                yield from [table] if len(table) else ()

        if not any(_is_counted(table).any() for table in tables(spec)):
            raise InvalidInput("table: no decision of this log has been counted yet.")
        return spec.model_copy(update=changes), counted()

    def read_as(self) -> dict[str, Role]:
        """Return the role that each of the log's columns was given."""
        table = self._first
        roles: dict[int | None, Role] = dict.fromkeys(self._columns, "probability")
        roles |= {table.find("arm"): "arm", table.find("probability"): "probability"}
        roles |= dict.fromkeys(map(table.find, self._spec.responses), "response")
        return {table.label(at): roles.get(at, "ignored") for at in range(len(table.headings))}

    def notes(self) -> list[str]:
        """Return remarks for the user on the parts of the log that were not used."""
        table, notes = self._first, list(self._first.notes)
        others = [
            h
            for h, role in self.read_as().items()
            if h.startswith("metric_") and role != "response"
        ]
        if others:
            notes.append(
                f"These metrics are not judged, unless response lists them: {listed(others)}."
            )
        if any(heading.startswith("attribute_") for heading in table.headings):
            notes.append(
                "The log's attributes are not used, so the session's own lifts are sharper."
            )
        if self._has_many_arms:
            notes.append(
                f"This log has over {MOST_COMPARED_ARMS} arms, or candidates, so each arm is "
                "judged by its own rewards. A replay compares arms on the same traffic."
            )
        return notes

    def score(self, name: str, control: int) -> ResponseResult:
        """Analyse one response of the log as a live session would, and return the results."""
        spec = self._spec
        outcome = spec.outcome(name, spec.responses, type_of(self._telling[name]))
        body = {
            "arms": self.names,
            "policy": {"type": "uniform" if self._is_randomised else "ucb"},
            "reward": outcome.model_dump(include=set(RewardSpec.model_fields)),
            **{"alpha": spec.alpha, "control": self.names[control], "duration": 0},
        }
        experiment = Experiment(validated(LoggedSessionSpec.model_validate, body))
        experiment.has_context = self._is_relative
        experiment.reward.configure(0.0, {"window": math.inf})

        def next_cut(serial: int) -> int:
            return experiment.reward.next_cut(Choice(0, 1, serial=serial))[0]

        for cohorts in self._batches(name, outcome.family, next_cut):
            for choice, size, _ in cohorts:
                experiment.arms.pulls[choice.arm] += size
                experiment.arms.pending[choice.arm] += size
            experiment.count_cohorts(cohorts)
        judge, pulls = experiment.judge(), experiment.arms.pulls.tolist()
        rows = figures(judge, np.arange(len(self.names)), control)
        rows = [row | {"pulls": count} for row, count in zip(rows, pulls, strict=True)]
        return ResponseResult(name, outcome, judge, rows, control)

    @property
    def _is_relative(self) -> bool:
        """Whether the arms' raw means are confounded by who saw each arm, or at which position."""
        headings = self._first.headings
        is_confounded = "slot" in headings and not self._is_randomised
        return "context_0" in headings or not self._columns or is_confounded

    def _results(self, table: Table, name: str) -> Floats:
        column = table.need(name, f"; choose one of {listed(table.headings)} (`response`)")
        results = read_outcomes(table, column, LARGEST_VALUE)
        return np.nan_to_num(results) if self._spec.missing == "zero" else results

    def _batches(
        self, name: str, family: RewardFamily, next_cut: Callable[[int], int]
    ) -> Iterator[list[Cohort]]:
        """Yield the log's counted decisions in batches, grouped by arm and traffic split."""
        done = 0
        for table in tables(self._spec):
            arms, results = self._arms.read(table, "arm"), self._results(table, name)
            if (is_wrong := ~(family.is_possible(results) | np.isnan(results))).any():
                cause = f"it is not possible where reward.type is {family.name}"
                table.refuse(int(is_wrong.argmax()), table.need(name), cause)
            results, shares = family.clip_each(results), self._shares(table)
            start, is_counted = 0, _is_counted(table)
            while start < len(table):
                stop = min(next_cut(done + start) - done, len(table))
                rows = start + np.flatnonzero(is_counted[start:stop])
                if len(rows):
                    yield _cohorts(arms[rows], results[rows], shares[rows], done + start)
                start = stop
            done += len(table)

    def _shares(self, table: Table) -> Floats:
        """Return a matrix of each arm's logged probability in each row; unrandomised rows are 0."""
        if self._has_many_arms:
            return np.zeros((len(table), 0))
        shares = np.nan_to_num(table.numbers(self._columns, may_lack=True))
        sums = shares.sum(axis=1)
        if (is_wrong := (shares < 0).any(axis=1) | ((sums > 0) & (np.abs(sums - 1) > 0.01))).any():
            table.refuse(
                int(is_wrong.argmax()), self._columns[0], "the row's shares do not add up to 1"
            )
        return shares


def _is_counted(table: Table) -> Flags:
    return np.asarray(read_outcomes(table, table.need("counted")) == 1)


def _cohorts(arms: Ints, rewards: Floats, shares: Floats, serial: int) -> list[Cohort]:
    firsts, groups = distinct_rows(np.column_stack([arms, shares]))
    members = split_by_group(rewards, groups)
    cohorts = []
    for first, own in zip(firsts.tolist(), members, strict=True):
        arm, given = arms.item(first), own[~np.isnan(own)]
        chance = shares.item(first, arm) if arm < shares.shape[1] else 0
        split = Propensities(np.arange(shares.shape[1]), shares[first]) if chance else None
        choice = Choice(arm, chance or 1.0, 0.0, split, serial=serial)
        cohorts.append(Cohort(choice, len(own), Totals.of(given) if len(given) else None))
    return cohorts
