"""Search for an exact design in blocks or whole plots, whose runs come from a list of arms."""

from collections.abc import Sequence

import numpy as np

from solvers.design.exact.objective import Objective
from solvers.design.exact.run_choices import RunChoices
from solvers.design.exact.settings_search import AllowedChanges, SettingsSearch
from solvers.errors import TooFewRuns
from solvers.numerics.arrays import Flags, Ints, union
from solvers.numerics.limits import Constraint, PoolLimits
from solvers.space.candidates import NOT_FOUND, Candidates
from solvers.space.factors import Values
from solvers.stopping import ShouldStop

_MOST_PAIRS = 50_000  # of a hard setting and an easy one


def search_list(
    objective: Objective,
    arms: Ints,
    most: Ints,
    constraints: Sequence[Constraint],
    fixed: Ints,
    candidates: Candidates | None,
    hard: Sequence[int],
    should_stop: ShouldStop,
) -> Ints:
    """Search a list of arms for the best design in blocks. Return each run's arm, block by block.

    Runs are picked from `arms`. With hard-to-change factors (`hard`), those arms' hard and easy
    settings may also be recombined. `most` caps each arm's runs. `fixed` has an entry for each run:
    an arm that the run must use, even beyond the cap, or −1 to let the search choose. `objective`
    must take an arm's index as a run's only setting.
    """
    random, budget, is_free = np.random.default_rng(0), len(fixed), fixed < 0
    limits = PoolLimits.of(constraints, None, len(most))
    most = most if limits.caps is None else most * (limits.caps > 0)
    taken = np.bincount(fixed[~is_free], minlength=len(most))
    most = np.maximum(np.pad(most, (0, len(taken) - len(most))), taken)
    table = union(arms, fixed[~is_free])[None]
    if hard and candidates is not None:
        table = _by_hard_setting(candidates, arms, hard, random)
    room = np.where(table == NOT_FOUND, 0, most[table])
    own, places = limits.on(table.ravel()), np.zeros(len(most), dtype=np.int64)
    places[table[room > 0]] = np.flatnonzero(room)
    costs = own.matrix / budget
    sizes = objective.blocking.sizes if hard and objective.blocking else [int(is_free.sum())]

    def cells(design: Values) -> Ints:
        return np.asarray(places[design[:, 0].astype(np.int64)])

    def draw() -> Values:
        left, drawn = room - taken[table] * (room > 0), []
        for size in sizes:
            if not len(fitting := np.flatnonzero(left.sum(axis=1) >= size)):
                beside = " beside the centre points" if taken.any() else ""
                where = " in one more plot" if hard else ""
                raise TooFewRuns(
                    f"max_pulls: it leaves no room for {size} runs{beside}{where}; "
                    "raise it, or add levels."
                )
            line = random.choice(fitting)
            counts = random.multivariate_hypergeometric(np.minimum(left[line], size), size)
            drawn.append(random.permutation(np.repeat(table[line], counts)))
            left[line] -= counts
        design = fixed.astype(float)
        design[is_free] = np.concatenate(drawn)
        return design[:, None]

    def choices(design: Values, is_active: Flags) -> RunChoices:
        staying = np.bincount(cells(design)[~is_active], minlength=room.size)
        left = room - staying.reshape(room.shape)
        options = objective.listing(
            table[..., None].astype(float), left, costs.reshape(-1, *room.shape)
        )
        start = np.column_stack(np.divmod(cells(design)[is_active], room.shape[1]))
        ends = own.ends - (costs @ staying)[:, None]
        return RunChoices(
            options, start, lambda levels: table[tuple(levels.T)][:, None], not hard, ends
        )

    def obeys(design: Values) -> bool:
        return own.allow(np.bincount(cells(design), minlength=room.size) / budget, leeway=0)

    allowed = AllowedChanges(choices, is_free, obeys=obeys)
    design = SettingsSearch(objective, allowed, should_stop).best([], draw)
    if not obeys(design):
        raise TooFewRuns(
            f"constraints: no design of exactly {budget} runs was found that meets them; "
            + ("raise time_limit." if should_stop() else "change the blocks or loosen them.")
        )
    return design[:, 0].astype(np.int64)


def _by_hard_setting(
    candidates: Candidates, arms: Ints, hard: Sequence[int], random: np.random.Generator
) -> Ints:
    """Return a table of arms, with a row for each setting of the hard-to-change factors.

    It has a column for each setting of the other factors. The settings are those found among
    `arms`, and a combination that is not a candidate gets NOT_FOUND.
    """
    values = candidates.values(arms)
    is_hard = np.isin(np.arange(values.shape[1]), hard)
    plots, others = (np.unique(values * own, axis=0) for own in (is_hard, ~is_hard))
    plots = random.permutation(plots)[: max(_MOST_PAIRS // len(others), 2)]
    pairs = (plots[:, None] + others).reshape(-1, len(is_hard))
    return candidates.find(pairs).reshape(len(plots), len(others))
