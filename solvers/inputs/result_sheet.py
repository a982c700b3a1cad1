"""A table of results: which columns hold the responses, and how the others were read."""

import re

import numpy as np

from solvers.errors import InvalidProblem
from solvers.inputs.columns import columns_named, role_notes
from solvers.inputs.pools import modelled_columns
from solvers.inputs.runs import block_column, keep_measured, names_heading, open_sheet
from solvers.models.formulas import response_in
from solvers.models.pool import Pool
from solvers.models.run_sheet import ARM, BLOCK, REWARD, RUN, VARIANCE, vector_headings
from solvers.numerics.arrays import Floats
from solvers.quoting import listed, quoted
from solvers.spec import EstimateSpec
from solvers.tables.notation import EMPTY
from solvers.tables.outcomes import read_outcomes
from solvers.tables.roles import Role, counts_rows, describe_roles, is_remarks

_BLOCKS = re.compile(r"(?i)(blocks?|blk|whole[\W_]?plots?|wp|date|datum)[\W_]?\d?")
_PERHAPS_BLOCKS = re.compile(r"(?i)(plot|batch|day|rep(licate)?)s?")
# What Minitab and JMP write about a run's place in its design.
_BOOKKEEPING = ("centerpt", "pttype", "pattern")


class ResultSheet:
    """Rows with no response are dropped from `table`."""

    def __init__(self, spec: EstimateSpec, pool: Pool | None) -> None:
        assert spec.run_sheet is not None
        self._spec, names = spec, spec.responses
        if spec.response is None:
            names = [response_in(spec.model or "") or REWARD]
        wanted = [*names, REWARD, *((pool.factor_names if pool else None) or [ARM])]
        self.table = table = open_sheet(spec.run_sheet, "run_sheet", spec, wanted)
        # A formula may call the reward by another name.
        if spec.response is None and table.find(names[0]) is None:
            names = [REWARD]
        hint = f"; set response to the column of results ({listed(table.headings)})"
        self._responses = [table.need(name, hint) for name in names]
        self._trials = columns_named(table, filter(None, [spec.trials]), "trials")
        self._block = columns_named(table, filter(None, [spec.block]), "block")
        if set(self._block) & {*self._responses, *self._trials}:
            raise InvalidProblem(f"block: {quoted(spec.block)} is a column of results.")
        self._reward = table.find(REWARD)
        self.first_result = min(
            *self._responses, len(table.headings) if self._reward is None else self._reward
        )
        """What stands after it is the user's remarks, or other results."""

        self.left_out, self.is_kept = keep_measured(table, self._responses)
        self.responses = {
            n: read_outcomes(table, at) for n, at in zip(names, self._responses, strict=True)
        }
        self.trials = self._trial_counts()
        if pool is None and not self._block and table.find(BLOCK) is None:
            self._block = self._marks_of_blocks()

    @property
    def no_factors(self) -> set[int | None]:
        return {
            *self._responses,
            *self._trials,
            *self._block,
            self._reward,
            self.table.find(VARIANCE),
        }

    @property
    def bookkeeping(self) -> set[int | None]:
        return set(map(self.table.find, _BOOKKEEPING))

    @property
    def has_vectors(self) -> bool:
        """As the sheet of a design on vectors has."""
        spec, arm = self._spec, self.table.find(ARM)
        is_unstated = spec.omits("model", "categories", "mean", "mixture", "region")
        return is_unstated and arm is not None and arm + 1 < (self._reward or 0)

    def block_column(self, pool: Pool) -> int | None:
        if not self._block:
            return block_column(self.table, pool)
        if self._block[0] in map(self.table.find, pool.factor_names):
            raise InvalidProblem(f"block: {quoted(self._spec.block)} is a factor too.")
        return self._block[0]

    def reading(self, pool: Pool, is_planned: bool) -> tuple[dict[str, Role], list[str]]:
        """Each column's role, and notes."""
        table, roles = self.table, self._roles(pool, is_planned)
        notes = [*pool.notes, *table.notes]
        if not is_planned:
            notes += [*role_notes(table, roles, has_factors=False), *self._doubts(pool)]
        return {**(pool.read_as or {}), **describe_roles(table, roles)}, notes

    def _doubts(self, pool: Pool) -> list[str]:
        """About columns that became factors only because no model named others."""
        names, notes = pool.factor_names, []
        if modelled_columns(self.table, self._spec) is not None:
            return []
        later = [name for name in names if self.table.need(name) > self.first_result]
        if 0 < len(later) < len(names):
            notes.append(
                f"Fitted as factors, though right of the response: {listed(later)}. If one was "
                "measured and not set, name it as a response too."
            )
        return notes + [
            f"{quoted(name)} is fitted as a factor; if it marks blocks or whole plots, name it in "
            "block."
            for name in names
            if _PERHAPS_BLOCKS.fullmatch(name) and self.block_column(pool) is None
        ]

    def _marks_of_blocks(self) -> list[int]:
        """A column headed so; or one of days or batches, within which a setting never changed."""
        table, spec = self.table, self._spec
        stated = [
            *(modelled_columns(table, spec) or ()),
            *columns_named(table, spec.categories or (), "categories"),
        ]
        free = [at for at in range(len(table.headings)) if at not in self.no_factors]
        for at in free:
            is_sure = _BLOCKS.fullmatch(table.headings[at])
            if (
                at in stated
                or table.seen[at] & EMPTY
                or not (is_sure or _PERHAPS_BLOCKS.fullmatch(table.headings[at]))
            ):
                continue
            marks = table.texts(at)
            count, others = len(set(marks)), (table.texts(other) for other in free if other != at)
            if count < len(marks) and (
                is_sure
                or any(
                    1 < len(set(own)) < count == len(set(zip(marks, own, strict=True)))
                    for own in others
                )
            ):
                return [at]
        return []

    def _trial_counts(self) -> Floats:
        if not self._trials:
            return np.ones(len(self.table))
        trials = self.table.numbers(self._trials)[:, 0]
        if (is_wrong := ~((trials >= 1) & (trials <= 1e15) & (trials % 1 == 0))).any():
            cause = "trials are a whole number from 1 up"
            self.table.refuse(int(is_wrong.argmax()), self._trials[0], cause)
        return trials

    def _roles(self, pool: Pool, is_planned: bool) -> list[Role]:
        """Refuses a column that looks like a factor which the request forgot."""
        table = self.table
        known: dict[str, Role] = {
            VARIANCE: "number",
            RUN: "names",
            names_heading(table, pool) or ARM: "names",
        }
        if pool.factorial:
            factors = pool.factorial.model.factors
            known |= {f.name: "number" if f.is_numeric else "category" for f in factors}
        else:
            known |= dict.fromkeys(vector_headings(pool), "number")
        roles = {table.find(heading): role for heading, role in known.items()}
        for column in set(self._responses) & set(map(table.find, pool.factor_names)):
            raise InvalidProblem(f"response: {quoted(table.label(column))} is a factor too.")
        roles[self.block_column(pool)] = "block"
        roles |= dict.fromkeys(self._trials, "trials")
        roles |= dict.fromkeys(self._responses, "response")
        for column in range(self.first_result if is_planned else 0):
            if column in roles or not table.headings[column] or is_remarks(table, column):
                continue
            if counts_rows(table, column):
                roles[column] = "names"
            elif len(set(table.texts(column))) > 1:
                kind = "factors" if pool.factorial else "arms' columns"
                raise InvalidProblem(
                    f"run_sheet: the column {quoted(table.label(column))} is not one of the {kind}"
                    f"; add it to them or, if it is only a remark, move it to the right of "
                    f"{quoted(table.headings[self.first_result])}."
                )
        return [roles.get(column, "ignored") for column in range(len(table.headings))]
