"""Reads arms and rewards from a table, a piece at a time, whatever its rows stand for."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from bandit.arms.inputs import check_name
from bandit.compare.spec import ComparisonSpec
from bandit.errors import InvalidInput
from bandit.fields import LARGEST_VALUE
from bandit.inference.slots import MOST_COMPARED_ARMS
from bandit.rewards.spec import RewardSpec, RewardType
from bandit.rewards.totals import Totals
from solvers.numerics.arrays import Floats, Ints
from solvers.quoting import listed
from solvers.tables.csv_text import csv_pieces
from solvers.tables.header import loose
from solvers.tables.outcomes import read_outcomes
from solvers.tables.roles import refuse_stray_cells
from solvers.tables.table import Table

_UNIT = re.compile(r"(?i)(unit|(user|visitor|customer|client)[\W_]?(id)?|uid)")


def tables(spec: ComparisonSpec) -> Iterator[Table]:
    given, table = spec.table, None
    assert given is not None
    pieces = (
        csv_pieces(io.BytesIO(given.encode(errors="replace")), "table")
        if isinstance(given, str)
        else given.read()
    )
    for cells in pieces:
        table = Table(cells, "table", True, spec.decimal, [spec.arm, spec.response], above=table)
        if len(table):
            refuse_stray_cells(table)
            yield table


def unit_heading(table: Table) -> str:
    return next(filter(_UNIT.fullmatch, table.headings), "")


def rewards_in(table: Table, spec: ComparisonSpec) -> Floats:
    """As they count; NaN where there is none."""
    column = table.need(spec.response, f"; set response to one of {listed(table.headings)}")
    rewards = read_outcomes(table, column, LARGEST_VALUE)
    if spec.missing == "zero":
        rewards = np.nan_to_num(rewards)
    if (stated := spec.typed_reward) is None:
        return rewards
    family = stated.family
    for reward in np.unique(rewards[~np.isnan(rewards)]).tolist():
        try:
            family.check(reward)
        except InvalidInput as error:
            table.refuse(int((rewards == reward).argmax()), column, str(error).removesuffix("."))
    return family.clip_each(rewards)


class SeenRewards:
    """What rewards have been seen, and so which type they are."""

    def __init__(self) -> None:
        self._are_binary, self._least = True, np.inf

    def note(self, rewards: Floats) -> None:
        given = rewards[~np.isnan(rewards)]
        self._are_binary &= bool(np.isin(given, (0, 1)).all())
        self._least = min(self._least, given.min(initial=np.inf))

    @property
    def type(self) -> RewardType:
        return "binary" if self._are_binary else "revenue" if self._least == 0 else "real"


class ArmNames:
    """Numbered as they first appear. `Control` and `control` are one."""

    def __init__(self, names: list[str]) -> None:
        self.names = names
        self._exact = {name.strip(): arm for arm, name in enumerate(names)}
        self._loose = {loose(name): arm for arm, name in enumerate(names)}

    def read(self, table: Table, heading: str) -> Ints:
        column = table.need(heading, f"; set arm to one of {listed(table.headings)}")
        texts = table.texts(column)
        for text in dict.fromkeys(texts):
            if text in self._exact:
                continue
            if not text:
                table.refuse(texts.index(text), column, "the cell is empty")
            if loose(text) not in self._loose:
                if len(self.names) == MOST_COMPARED_ARMS:
                    cause = f"there may be at most {MOST_COMPARED_ARMS} arms"
                    table.refuse(texts.index(text), column, cause)
                try:
                    check_name(text)
                except InvalidInput as error:
                    table.refuse(texts.index(text), column, str(error)[len("arm: ") : -1])
                self._loose[loose(text)] = len(self.names)
                self.names.append(text)
            self._exact[text] = self._loose[loose(text)]
        return np.array([self._exact[text] for text in texts], dtype=np.int64)


@dataclass
class Sample:
    """Each arm's units under one split."""

    names: list[str]
    sizes: list[int]
    rewards: list[Totals | None]
    reward: RewardSpec
    notes: list[str] = field(default_factory=list)
