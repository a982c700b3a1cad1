"""Reads and checks the runs that a request gives: as a list, by arm name, or as a run sheet."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Floats, Ints
from solvers.quoting import listed, quoted
from solvers.requests.parts import MadeRun, RepeatedRun
from solvers.requests.pool_spec import PoolSpec
from solvers.space.candidates import NOT_FOUND
from solvers.space.factors import Factor, Values, values_of
from solvers.space.pool import Pool
from solvers.space.run_sheet import arm_heading, pool_headings, vector_headings
from solvers.space.runs import Runs
from solvers.tables.cells import Cells
from solvers.tables.columns import retyped
from solvers.tables.dataset import Column, Dataset, Role
from solvers.tables.headings import ARM, BLOCK
from solvers.tables.results import Planned, open_sheet, read_made_runs
from solvers.tables.sheet import free_heading

_SHOWN_DIGITS = 0.01  # what a spreadsheet may round away, as a share of a column's size
# A setting may stray from its factor's range by half that range. More is a typing mistake.
_FURTHEST_CODE = 2
_WEIGHING_ERROR = 0.05  # of a blend


def read_pulls(
    given: Mapping[str, int] | Sequence[RepeatedRun] | str | Cells,
    field: str,
    spec: PoolSpec,
    pool: Pool,
) -> tuple[Runs, list[str]]:
    """Read runs given as counts by arm name, as a list or as a sheet. Return them, and any notes.

    The runs need no responses. But if some have one, the others count as failed and are left out.
    """
    if isinstance(given, Mapping):
        arms = np.array([pool.index(name, field) for name in given], dtype=np.int64)
        return Runs(arms, repeats=np.array(list(given.values()), dtype=float)), []
    if isinstance(given, str | Cells):
        sheet = open_sheet(given, field, spec.decimal, pool.factor_names or [ARM])
        made = read_made_runs(sheet, planned_columns(pool))
        rewards = made.runs.one("response")
        runs = replace(
            runs_in_dataset(made.runs, pool), responses=rewards.values if rewards else None
        )
        return runs, left_out_notes(made.left_out)
    measured = [at for at, run in enumerate(given) if run.reward is not None]
    kept = [given[at] for at in measured] or given
    runs = replace(
        runs_in_list(kept, field, pool, measured),
        repeats=np.array([run.pulls for run in kept], dtype=float),
        responses=np.array([run.reward for run in kept]) if measured else None,
    )
    failed = [f"{field}[{at}]" for at, run in enumerate(given) if measured and run.reward is None]
    return runs, left_out_notes(failed)


def arms_named(
    given: Mapping[str, int] | Sequence[RepeatedRun] | str | Cells, field: str, spec: PoolSpec
) -> set[str]:
    """Return the set of arm names that occur in runs given as counts, as a list or as a sheet."""
    if isinstance(given, Mapping):
        return set(given)
    if isinstance(given, str | Cells):
        sheet = open_sheet(given, field, spec.decimal, [ARM])
        return set(sheet.texts(sheet.need(ARM)))
    return {run.arm for run in given if run.arm is not None}


def left_out_notes(places: Sequence[str]) -> list[str]:
    """Return a note that names the runs left out for lack of a response, if there are any."""
    return [f"Left out, for lack of a response: {listed(places)}."] if places else []


def runs_in_list(
    made: Sequence[MadeRun], field: str, pool: Pool, numbers: Sequence[int] | None = None
) -> Runs:
    """Match a request's list of runs to the pool's arms, by name or by settings.

    `numbers` are the entries' positions in the original list, for messages, if some were left out.
    """

    def place(run: int) -> str:
        return f"{field}[{numbers[run] if numbers else run}]"

    named = np.array(
        [
            NOT_FOUND if run.arm is None else pool.index(run.arm, f"{place(at)}.arm")
            for at, run in enumerate(made)
        ],
        dtype=np.int64,
    )
    labels = [None if run.block is None else str(run.block) for run in made]
    if None in labels and any(labels):
        raise InvalidProblem(f"{place(labels.index(None))}.block: other runs have one.")
    runs = Runs(named, blocks=_numbered(labels) if any(labels) else None, place=place)
    if pool.factorial is None and all(run.settings is None for run in made):
        return runs
    candidates = pool.need_factors(f"{field}.settings").candidates
    settings = candidates.values(np.maximum(named, 0))
    for at, run in enumerate(made):
        if run.settings is not None:
            settings[at] = values_of(candidates.factors, run.settings, f"{place(at)}.settings")
    return replace(runs, arms=_arms_at(settings, named, pool), settings=settings)


def planned_columns(pool: Pool) -> Planned:
    """Return the columns that a run sheet for this pool is expected to have, with their roles."""
    own = [heading for heading, role in (pool.read_as or {}).items() if role == "names"]
    names = [ours, *own] if (ours := arm_heading(pool)) else []
    block = free_heading(BLOCK, pool_headings(pool))
    if pool.factorial is None:
        return Planned(vectors=pool_headings(pool), names=names, block=block)
    factors = pool.factors
    roles: dict[str, Role] = {f.name: "number" if f.is_numeric else "category" for f in factors}
    return Planned(roles, names=names, block=block)


def conditions_in(dataset: Dataset) -> Runs:
    """Return a table's runs with only their blocks and variances; the caller fills in the arms."""
    variance = dataset.one("variance")
    return Runs(
        np.full(len(dataset), NOT_FOUND),
        blocks=dataset.blocks[0].codes if dataset.blocks else None,
        variances=variance.values if variance else None,
        place=dataset.places,
    )


def runs_in_dataset(dataset: Dataset, pool: Pool) -> Runs:
    """Match a table's rows to the pool's arms. It must have been read with `planned_columns`."""
    runs, names = conditions_in(dataset), dataset.one("names")
    for name, unit in pool.units.items():
        if (column := dataset.find(name)) and column.unit not in (None, unit):
            dataset.refuse(0, column, f"it is in {column.unit}, and the pool's is in {unit}")
    columns = list(map(dataset.find, pool.factor_names))
    named = runs.arms
    if names and columns and all(columns):
        found = [pool.find(str(name)) for name in names.levels or ()]
        named = np.array([NOT_FOUND if arm is None else arm for arm in found])[names.codes]
    elif names:
        named = _positions(dataset, names, list(map(pool.name, range(len(pool)))), "arms")
    if pool.factorial is None:
        check_vectors(dataset, pool, named)
        return replace(runs, arms=named)
    candidates = pool.factorial.candidates
    settings = candidates.values(np.maximum(named, 0))
    for at, (factor, column) in enumerate(zip(candidates.factors, columns, strict=True)):
        if column:
            settings[:, at] = setting_values(dataset, column, factor)
    return replace(runs, arms=_arms_at(settings, named, pool), settings=settings)


def _numbered(labels: Sequence[str | None]) -> Ints:
    positions = {label: at for at, label in enumerate(dict.fromkeys(labels))}
    return np.array([positions[label] for label in labels], dtype=np.int64)


def _arms_at(settings: Values, named: Ints, pool: Pool) -> Ints:
    """Return the index of the pool's arm that has each run's settings, or `NOT_FOUND`.

    `named` has the arm that each run names, which is used only if its settings agree.
    """
    candidates = pool.need_factors("settings").candidates
    slack = [_SHOWN_DIGITS * f.half_width * f.is_numeric for f in candidates.factors]
    agrees = (np.abs(candidates.values(np.maximum(named, 0)) - settings) <= slack).all(axis=1)
    arms = np.where(agrees, named, NOT_FOUND)
    if len(unknown := np.flatnonzero(arms == NOT_FOUND)):
        arms[unknown] = candidates.find(settings[unknown])
    return arms


def setting_values(dataset: Dataset, column: Column, factor: Factor) -> Floats:
    """Return a table's column as a factor's stored values, refusing any that it cannot take."""
    if factor.is_log and (is_wrong := column.values <= 0).any():
        dataset.refuse(int(is_wrong.argmax()), column, "on a log scale, a setting is above 0")
    if factor.is_numeric:
        return factor.from_units(column.values)
    return _positions(dataset, column, list(map(str, factor.levels)), "levels").astype(float)


def _positions(dataset: Dataset, column: Column, options: Sequence[str], what: str) -> Ints:
    """Return the index in `options` of each row's text in a column.

    A text with no exact match is compared ignoring case and spacing. It is refused unless exactly
    one option then matches.
    """
    texts = [str(level).strip() for level in column.levels or ()]
    exact = {option.strip(): at for at, option in enumerate(options)}
    alike: dict[str, list[int]] = {}
    for at, option in enumerate(options if set(texts) - exact.keys() else ()):
        alike.setdefault(retyped(option), []).append(at)
    positions = []
    for code, text in enumerate(texts):
        found = [exact[text]] if text in exact else alike.get(retyped(text), [])
        if len(found) != 1:
            fit = "could be more than one" if found else "is not one"
            cause = f"{quoted(text[:40])} {fit} of the {what}" if text else "the cell is empty"
            dataset.refuse(int((column.values == code).argmax()), column, cause)
        positions += found
    return np.array(positions, dtype=np.int64)[column.codes]


def check_vectors(dataset: Dataset, pool: Pool, arms: Ints) -> None:
    """Refuse a sheet whose vectors differ from its arms', as it was made from another pool."""
    if pool.vectors.ndim > 2:
        return
    for heading, expected in zip(vector_headings(pool), pool.vectors[arms].T, strict=True):
        if column := dataset.find(heading):
            differs = np.abs(column.values - expected) > _SHOWN_DIGITS * np.abs(expected).max()
            if differs.any():
                run = int(differs.argmax())
                name, written = quoted(pool.name(int(arms[run]))), column.values[run]
                cause = f"the sheet has {written:g}, but arm {name} has {expected[run]:g}"
                dataset.refuse(run, column, cause)


def refuse_far_settings(runs: Runs, pool: Pool) -> None:
    """Refuse a run whose setting is far outside its factor's range, as a likely typing error."""
    if pool.factorial is None or runs.settings is None:
        return
    for factor, values in zip(pool.factors, runs.settings.T, strict=True):
        if factor.is_numeric and (far := np.abs(factor.coded(values)) > _FURTHEST_CODE).any():
            run = int(far.argmax())
            raise InvalidProblem(
                f"{runs.place(run)}: {factor.name} is {factor.level(values[run]):g}, far outside "
                f"its levels of {min(factor.levels)} to {max(factor.levels)}."
            )


def refuse_other_totals(runs: Runs, pool: Pool, total: float) -> None:
    """Refuse a run whose mixture components miss the total by more than 5%."""
    if runs.settings is not None:
        sums = runs.settings[:, list(pool.need_factors("mixture").model.components)].sum(axis=1)
        if (is_off := np.abs(sums / total - 1) > _WEIGHING_ERROR).any():
            run = int(is_off.argmax())
            raise InvalidProblem(
                f"{runs.place(run)}: the components add up to {sums[run]:g}, but the mixture's "
                f"total is {total:g}."
            )


def check_counts(
    name: str, counts: Floats, trials: Floats | None, place: Callable[[int], str]
) -> None:
    """Refuse counts that are negative, fractional, or greater than their number of trials."""
    is_wrong = (counts < 0) | (counts % 1 > 0) | (counts > (np.inf if trials is None else trials))
    if is_wrong.any():
        run = int(is_wrong.argmax())
        wanted = "a whole number from 0 up"
        if trials is not None:
            wanted = f"the successes in its {trials[run]:g} trials"
            wanted = "0 or 1, unless you give trials" if (trials == 1).all() else wanted
        raise InvalidProblem(f"{place(run)}: {name} is {counts[run]:g}, but must be {wanted}.")
