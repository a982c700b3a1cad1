"""Search for an exact design anywhere in a region of factors, with or without blocks."""

from collections.abc import Sequence

import numpy as np

from solvers.design.exact.classical import constructions
from solvers.design.exact.objective import Objective
from solvers.design.exact.round_settings import round_settings
from solvers.design.exact.run_choices import CoordinateGrid, RunChoices, on_list
from solvers.design.exact.settings_search import AllowedChanges, SettingsSearch
from solvers.design.exact.without_grid import least_aliased
from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Flags, Ints
from solvers.space.blocks import Blocking
from solvers.space.factors import Values
from solvers.space.model_matrix import Model
from solvers.space.moves import Moves
from solvers.space.region import Region
from solvers.stopping import ShouldStop

_ROUNDING_LOSS = 1e-3  # of the efficiency
_STOPS_FOR_CURVES = 21  # levels of a continuous factor, if the model is not a polynomial
_SHUFFLES = 3
_DRAWN_FROM = 2000  # random settings in the region, from which starts are drawn
_LISTED, _LISTED_HARD = 200, 12  # settings, and hard settings, in one point exchange


def search_region(
    objective: Objective,
    model: Model,
    region: Region,
    budget: int,
    hard: Sequence[int],
    centre_points: int,
    should_stop: ShouldStop,
) -> Values:
    """Search a region of factors for the best `budget` runs, and return their rounded settings.

    The runs come block by block. `hard` lists the factors that are set once for each whole plot.
    """
    random, blocking = np.random.default_rng(0), objective.blocking
    everything = range(len(region.factors))
    is_hard = np.isin(everything, hard)
    degree = int(np.max(model.terms))
    stops = (3 if degree <= 2 else 2 * degree + 1) if model.is_polynomial else _STOPS_FOR_CURVES
    easy = Moves(region, [at for at in everything if at not in hard], stops)
    centred, centres = centre_runs(region, centre_points, budget, blocking)
    is_free = ~np.isin(np.arange(budget), centred)
    hard_moves = Moves(region, hard, stops) if hard else None
    settings = region.sample(_DRAWN_FROM, random)
    is_sampled = not (objective.has_own_columns and CoordinateGrid.suits(model, region))
    if is_sampled:
        # Good runs lie at corners and at the middles of edges, where a uniform draw never is.
        whole = Moves(region, everything, stops)
        settings = whole.shuffled(
            settings[: max(200, _DRAWN_FROM // len(everything))], random, 2 * len(everything)
        )

    def listed(design: Values, is_active: Flags) -> RunChoices:
        drawn = settings[random.integers(len(settings), size=_LISTED)]
        # Each hard setting has rows for all the easy ones, so there is room for only a few.
        drawn[:, is_hard] = np.resize(drawn[:_LISTED_HARD, is_hard], drawn[:, is_hard].shape)
        return on_list(objective, drawn, design[is_active], is_hard, region.allows)

    choices = (
        listed if is_sampled else CoordinateGrid(model, region, is_hard, stops, centres).choices
    )
    allowed = AllowedChanges(
        choices, is_free, easy, hard_moves, is_sampled, not model.is_polynomial
    )

    def draw() -> Values:
        runs = settings[random.integers(len(settings), size=budget)]
        if hard and blocking is not None:
            leaders = blocking.leaders
            if len(centred):
                fitting = region.allows(np.where(is_hard, settings, centres[0]))
                runs[leaders] = random.choice(
                    settings[fitting] if fitting.any() else centres, len(leaders)
                )
            plots = runs[leaders][blocking.blocks]
            runs = np.where(is_hard, plots, runs)
            is_outside = ~region.allows(runs)
            runs[is_outside] = easy.shuffled(plots[is_outside], random, _SHUFFLES)
        runs[centred] = np.where(is_hard, runs[centred], centres)
        return runs

    starts = []
    if region.is_whole_grid and model.is_linear and not hard and is_free.any():
        for design in least_aliased(model, constructions(model, int(is_free.sum()))):
            starts.append(draw())
            starts[-1][is_free] = design if blocking is None else random.permutation(design)
    search = SettingsSearch(objective, allowed, should_stop)
    refined = search.refined(coarse := search.best(starts, draw))
    least = max(
        objective.scores(np.array([coarse, refined])) - [1e-9, _ROUNDING_LOSS * len(objective.base)]
    )

    def is_good(values: Values) -> bool:
        return bool(objective.score(values) >= least)

    return round_settings(region, refined, is_hard, is_good)


def centre_runs(
    region: Region, count: int, budget: int, blocking: Blocking | None
) -> tuple[Ints, Values]:
    """Return the positions of `count` centre points among the runs, and their settings.

    They are spread evenly over the blocks. A categorical factor takes its levels in turn.
    """
    if not count:
        return np.arange(0), np.zeros((0, len(region.factors)))
    factors = region.factors
    if not any(factor.is_numeric for factor in factors):
        raise InvalidProblem("center_points: every factor is a category, so there is no middle.")
    if region.at_most is not None:
        raise InvalidProblem(
            "center_points: the middle blend has every component, which mixture.at_most rules out."
        )
    categories = [at for at, factor in enumerate(factors) if not factor.is_numeric]
    turns = np.tile(_middle(region), (max(count, 1000), 1))
    for order, at in enumerate(categories):
        shifts = np.arange(len(turns)) // len(factors[categories[0]].levels) * order
        turns[:, at] = (np.arange(len(turns)) + shifts) % len(factors[at].levels)
    turns = turns[region.allows(turns)]
    if not len(turns):
        raise InvalidProblem("center_points: exclude rules out the middle; drop one of the two.")
    blocks = np.zeros(budget, dtype=np.int64) if blocking is None else blocking.blocks
    places = np.arange(budget) - np.searchsorted(blocks, blocks)
    runs = np.sort(np.argsort(places, kind="stable")[:count])
    return runs, np.resize(turns, (count, len(factors)))


def _middle(region: Region) -> Values:
    """Return the middle of the factors' ranges or, if that is not allowed, of the region.

    A factor that has a step stays on one of its steps.
    """
    middle, widths = region.middles, region.highs - region.lows
    if own := list(region.components):
        share = (region.total - region.lows[own].sum()) / widths[own].sum()
        middle[own] = region.lows[own] + widths[own] * share
    stepped = [at for at, factor in enumerate(region.factors) if factor.is_stepped]
    middle, coupled = region.snapped(middle, stepped), region.coupled
    if not region.meets_inequalities(middle):
        drawn = region.sample(_DRAWN_FROM, np.random.default_rng(0))[:, coupled]
        middle[coupled] = drawn.mean(axis=0)
        if not set(coupled.tolist()) <= set(region.continuous):
            distances = np.linalg.norm((drawn - middle[coupled]) / widths[coupled], axis=1)
            middle[coupled] = drawn[distances.argmin()]
    return middle
