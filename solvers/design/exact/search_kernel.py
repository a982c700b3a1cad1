"""The compiled search for exact designs: tabu search, restarted after random perturbations.

A *move* changes one run's settings, and a *shake* redraws a few runs at random. When no move helps,
the search also swaps runs between blocks, or changes a whole plot's hard-to-change factors.
"""

import math
from typing import NamedTuple

from solvers.design.exact.algebra_kernel import (
    evaluate,
    follow,
    invert,
    obeys_rules,
    refresh,
    renew,
    times,
    trace_gain,
    update_of,
    woodbury,
)
from solvers.design.exact.compiling import entry, inlined, inner
from solvers.design.exact.layout import (
    EVALUATIONS,
    SCORE,
    STEPS,
    TRACE,
    RunOptions,
    SearchGoal,
    Tables,
)
from solvers.numerics.arrays import Floats, Ints

GAIN = 1e-9  # in the score; anything less is rounding
BROKEN = -1e9  # a design that breaks the constraints scores at most this
_NEVER = -1e300
_TENURE = 11  # about the most steps for which a move is not undone
_TRAIL, _BEST = range(2)  # the designs that are kept


class SearchLimits(NamedTuple):
    """The limits and options of one call of the compiled tabu search."""

    patience: int  # the steps of a tabu search that may pass with no record
    shakes: int  # the shakes that may pass with no record
    steps: float  # the most to take, with each design that is scored anew counted as `evaluation`
    evaluation: float
    strictness: float  # the first price of breaking a constraint, as a share of the efficiency
    swaps: bool  # whether runs may change blocks


@inner
def uniform(random: Ints) -> float:
    """Return a random number in [0, 1), by a 64-bit linear congruential generator."""
    random[0] = random[0] * 6364136223846793005 + 1442695040888963407
    return float((random[0] >> 11) & (2**53 - 1)) / 2**53


@inner
def copy(source: Ints, target: Ints) -> None:
    """Copy a design's levels, a row for each run, into `target`."""
    for run in range(source.shape[0]):
        for factor in range(source.shape[1]):
            target[run, factor] = source[run, factor]


@inner
def is_spent(state: Floats, effort: SearchLimits) -> bool:
    """Whether the search has used up its limit on steps."""
    return bool(state[STEPS] + effort.evaluation * state[EVALUATIONS] >= effort.steps)


@inner
def merit(score: float, spent: Floats, limits: Floats) -> float:
    """Return a design's score if it obeys the constraints, and else a large negative penalty.

    The penalty grows with the violation.
    """
    excess = 0.0
    for limit in range(len(spent)):
        excess += max(limits[limit, 0] - spent[limit], spent[limit] - limits[limit, 1], 0.0)
    return BROKEN * (1 + excess) if excess else score


@inner
def is_allowed(options: RunOptions, settings: Ints, run: int) -> bool:
    """Whether a run's settings obey the grid's constraints, or the list's cap on repeats."""
    if not len(options.rows):
        return obeys_rules(options.rules, settings[run])
    hard, easy, count = settings[run, 0], settings[run, 1], 0
    for other in range(len(settings)):
        count += settings[other, 0] == hard and settings[other, 1] == easy
    return bool(count <= options.most[hard, easy])


@inlined
def score_moves(
    options: RunOptions, goal: SearchGoal, tables: Tables, run: int, block: int, gains: Floats
) -> None:
    """Write into `gains` the factor by which each change to one run would improve the criterion.

    The criterion is the determinant of the information matrix, or one over a sum of variances.
    """
    last, total = len(tables.own) - 1, tables.totals[block]
    squares, crosses, own = tables.squares[0, run], tables.crosses[0, run], tables.own[0, run]
    further, across = tables.squares[last, run], tables.crosses[last, run]
    update, trace, own_further = (
        update_of(1.0, 1.0, total),
        tables.state[TRACE],
        tables.own[last, run],
    )
    least_ratio, least_change = goal.least_ratio, goal.least_change
    # The commonest case has a loop of its own, which spares it the divisions.
    if not last and not len(options.weights):
        for move in range(len(gains)):
            ratio, _ = woodbury(update, (squares[move], crosses[move], own))
            is_real = (squares[move] > least_change) & (ratio > least_ratio)
            gains[move] = ratio if is_real else _NEVER
        return
    is_weighted, weight = len(options.weights) > 0, tables.weights[run]
    weights = options.weights[tables.settings[run, 0]] if is_weighted else squares
    for move in range(len(gains)):
        change = update_of(weight, weights[move], total) if is_weighted else update
        ratio, core = woodbury(change, (squares[move], crosses[move], own))
        forms = further[move], across[move], own_further
        gain = trace_gain(trace, ratio, core, forms) if last else ratio
        is_real = ((squares[move] > least_change) | is_weighted) & (ratio > least_ratio)
        gains[move] = gain if is_real else _NEVER


@inner
def choose(
    options: RunOptions,
    goal: SearchGoal,
    tables: Tables,
    step: float,
    record: float,
    strictness: float,
) -> tuple[int, int, int]:
    """Rate every candidate change to every run, and return the best as (block, run, move index).

    The run is −1 if no change is allowed. A change's rating is the factor by which it improves the
    criterion, minus `strictness` times its violation of the constraints. A change that would undo a
    recent one is allowed only if its rating exceeds `record`.
    """
    best, found = _NEVER / 2, (0, -1, 0)
    for block in range(len(goal.starts) - 1):
        for run in range(goal.starts[block], goal.starts[block + 1]):
            if not goal.is_free[run]:
                continue
            gains = tables.gains[min(run, len(tables.gains) - 1)]
            score_moves(options, goal, tables, run, block, gains)
            hard, tabu = tables.settings[run, 0], tables.tabu[run]
            here, line = (tables.settings[run, 1], hard) if len(options.rows) else (-1, run)
            room, better = tables.room[line], 0
            for limit in range(len(tables.spent)):
                costs, (low, high) = options.costs[limit, hard], goal.limits[limit]
                rest = tables.spent[limit] - costs[here]
                for move in range(len(gains)):
                    after = rest + costs[move]
                    gains[move] -= strictness * max(low - after, after - high, 0.0)
            # Counting takes many moves at a time, where a search for the highest would take one.
            for move in range(len(gains)):
                gain = gains[move]
                is_open = (
                    ((tabu[move] <= step) | (gain > record)) & (room[move] > 0) & (move != here)
                )
                gains[move] = gain if is_open else _NEVER
                better += is_open & (gain > best)
            for move in range(len(gains) if better else 0):
                if gains[move] > best:
                    best, found = gains[move], (block, run, move)
    return found


@inner
def take(options: RunOptions, tables: Tables, run: int, move: int, tenure: int) -> None:
    """Make a move, changing one run's settings, and forbid undoing it for about `tenure` steps."""
    settings, tabu, step = tables.settings, tables.tabu, tables.state[STEPS]
    runs, moves = tabu.shape
    if not len(options.rows):
        factor = options.moves[move, 0]
        level = settings[run, factor] + options.moves[move, 1]
        settings[run, factor] = level % options.levels[factor]
        for other in range(moves):
            if options.moves[other, 0] == factor:
                tabu[run, other] = step + 1 + min(tenure, runs * moves // 4)
        return
    hard, left, settings[run, 1] = settings[run, 0], settings[run, 1], move
    tables.room[hard, left] += 1
    tables.room[hard, move] -= 1
    for limit in range(len(tables.spent)):
        tables.spent[limit] += options.costs[limit, hard, move] - options.costs[limit, hard, left]
    for other in range(runs):
        if settings[other, 0] == hard:
            tabu[other, left] = step + 1 + min(2 * tenure, moves // 2)
            for each in range(moves if settings[other, 1] == move else 0):
                tabu[other, each] = max(tabu[other, each], step + 1 + min(tenure, runs // 2))


@inlined
def tabu_search(
    options: RunOptions, goal: SearchGoal, tables: Tables, effort: SearchLimits
) -> float:
    """Run one tabu search: keep making the best change to a run that undoes no recent change.

    It ends after `effort.patience` steps without a new best design. It leaves the best design in
    `tables.settings` and returns its score, which is hugely negative if it breaks the constraints.
    """
    state, power = tables.state, len(goal.base) if goal.loadings.size else 1
    # The price of breaking a constraint adapts, so the search weaves along the boundary.
    strictness, best, idle, updates = effort.strictness * len(goal.base) / power, _NEVER, 0, -1
    state[STEPS] += 3 * _TENURE  # so that no move is tabu
    while True:
        if not 0 <= updates < 200:
            refresh(options, goal, tables)
            updates = 0
        now, idle = merit(state[SCORE], tables.spent, goal.limits), idle + 1
        if now > best + GAIN:
            copy(tables.settings, tables.kept[_TRAIL])
            best, idle = now, 0
        if idle > effort.patience:
            break
        record = math.exp(min((best + 1e3 * GAIN - now) / power, 100)) if now > BROKEN else -_NEVER
        block, run, move = choose(options, goal, tables, state[STEPS], record, strictness)
        if run < 0 or is_spent(state, effort):
            break
        strictness = min(strictness * (0.8 if now > BROKEN else 1.5), 1e9)
        take(options, tables, run, move, 1 + int(_TENURE * (0.2 + uniform(tables.random))))
        state[STEPS] += 1
        updates = updates + 1 if follow(options, goal, tables, run, block) else -1
        if updates > 0:
            renew(options, tables, run, run)
    copy(tables.kept[_TRAIL], tables.settings)
    return best


@inner
def swap_between_blocks(options: RunOptions, goal: SearchGoal, tables: Tables) -> bool:
    """Make the swap of two runs in different blocks that most improves the design.

    Return False, and change nothing, if no swap improves it.
    """
    evaluate(options, goal, tables)
    invert(goal, tables)
    tables.state[EVALUATIONS] += 1 + 2 * len(tables.rows) / len(goal.base)
    rows, centred, products, starts = tables.rows, tables.centred, tables.scratch, goal.starts
    for which in range(2 * len(tables.matrices)):
        for run in range(len(rows)):
            vector = centred[run] if which % 2 else rows[run]
            times(tables.matrices[which // 2], vector, products[which, run])
    best, one, other, last = 1 + 100 * GAIN, 0, 0, 2 * len(tables.matrices) - 2
    for block in range(len(starts) - 1):
        for earlier in range(block):
            update = 2 - 1 / tables.totals[block] - 1 / tables.totals[earlier], 1.0, 0.0
            for i in range(starts[block], starts[block + 1]):
                for j in range(starts[earlier], starts[earlier + 1]):
                    forms = swap_forms(products[0], products[1], rows, centred, i, j)
                    gain, core = woodbury(update, forms)
                    if last and gain > goal.least_ratio:
                        forms = swap_forms(products[2], products[3], rows, centred, i, j)
                        gain = trace_gain(tables.state[TRACE], gain, core, forms)
                    if gain > best and goal.is_free[i] and goal.is_free[j]:
                        best, one, other = gain, i, j
    for factor in range(tables.settings.shape[1]):
        level = tables.settings[one, factor]
        tables.settings[one, factor] = tables.settings[other, factor]
        tables.settings[other, factor] = level
    return one != other


@inner
def swap_forms(
    by_rows: Floats, by_centred: Floats, rows: Floats, centred: Floats, i: int, j: int
) -> tuple[float, float, float]:
    """Return the products δᵀQδ, δᵀQu and uᵀQu that rate a swap of runs i and j across blocks.

    δ is rows[j] − rows[i], and u is centred[i] − centred[j]. `by_rows` and `by_centred` are those
    two arrays multiplied by the matrix Q, such as the inverse information matrix.
    """
    square = cross = own = 0.0
    for term in range(rows.shape[1]):
        change, gap = by_rows[j, term] - by_rows[i, term], centred[i, term] - centred[j, term]
        square += change * (rows[j, term] - rows[i, term])
        cross += change * gap
        own += (by_centred[i, term] - by_centred[j, term]) * gap
    return square, cross, own


@inner
def set_level(
    options: RunOptions, settings: Ints, first: int, stop: int, factor: int, level: int
) -> bool:
    """Set a factor to `level` in the runs from `first` to before `stop`, if that is allowed.

    The runs must share their present level. Return whether anything changed.
    """
    before, is_set = settings[first, factor], True
    for run in range(first, stop):
        settings[run, factor] = level
    for run in range(first, stop):
        is_set = is_set and is_allowed(options, settings, run)
    for run in range(first, first if is_set else stop):
        settings[run, factor] = before
    return is_set and level != before


@inner
def change_plots(
    options: RunOptions, goal: SearchGoal, tables: Tables, score: float, effort: SearchLimits
) -> bool:
    """Try every level of each whole plot's hard-to-change factors, and keep improvements.

    Return whether the design improved.
    """
    settings, best = tables.settings, score
    for block in range(len(goal.starts) - 1):
        first, stop = goal.starts[block], goal.starts[block + 1]
        for factor in range(len(options.levels)):
            for level in range(options.levels[factor] * options.is_hard[factor]):
                before = settings[first, factor]
                if is_spent(tables.state, effort):
                    break
                if set_level(options, settings, first, stop, factor, level):
                    evaluate(options, goal, tables)
                    now = merit(tables.state[SCORE], tables.spent, goal.limits)
                    if now > best + GAIN:
                        best, before = now, level
                    for run in range(first, stop):
                        settings[run, factor] = before
    return best > score


@inner
def shake(options: RunOptions, goal: SearchGoal, tables: Tables, has_plots: bool) -> None:
    """Perturb the design to leave a local optimum: redraw a few runs, or at times a whole plot."""
    settings, random, runs = tables.settings, tables.random, len(tables.settings)
    first, stop, count = runs, runs, 2 + int(uniform(random) * min(runs / 8, 10))
    if has_plots and uniform(random) < 0.5:
        block = int(uniform(random) * (len(goal.starts) - 1))
        first, stop = goal.starts[block], goal.starts[block + 1]
        count = stop - first
    for turn in range(count):
        run = first + turn if first < stop else int(uniform(random) * runs)
        for factor in range(len(options.levels)):
            drawn = uniform(random)
            level = int(drawn * options.levels[factor])
            if options.is_hard[factor]:
                if first < stop and not turn and options.levels[factor] > 1:
                    set_level(options, settings, first, stop, factor, level)
            elif goal.is_free[run]:
                if len(options.rows):
                    level = 0
                    while options.odds[level] <= drawn * options.odds[-1]:
                        level += 1
                set_level(options, settings, run, run + 1, factor, level)


@entry
def search(
    options: RunOptions, goal: SearchGoal, tables: Tables, effort: SearchLimits
) -> tuple[float, int]:
    """Improve an exact design in place, by tabu searches with random perturbations in between.

    Return the best design's score, which is hugely negative if it breaks the constraints, and the
    number of perturbations since the score last rose.
    """
    has_plots, best, idle = not len(options.levels), _NEVER, 0
    for factor in range(len(options.levels)):
        has_plots = has_plots or (options.is_hard[factor] and options.levels[factor] > 1)
    while True:
        score, has_moved = _NEVER, True
        while has_moved:
            before, score = score, tabu_search(options, goal, tables, effort)
            has_moved = has_plots and change_plots(options, goal, tables, score, effort)
            while effort.swaps and score > before + GAIN and not is_spent(tables.state, effort):
                if not swap_between_blocks(options, goal, tables):
                    break
                has_moved = True
        idle = 0 if score > best + GAIN else idle + 1
        # Going on from an equal design lets the search drift along a plateau.
        if score > best - GAIN:
            copy(tables.settings, tables.kept[_BEST])
            best = max(best, score)
        copy(tables.kept[_BEST], tables.settings)
        if idle >= effort.shakes or is_spent(tables.state, effort):
            return best, idle
        shake(options, goal, tables, has_plots)
