"""Compiled rank-two updates, which keep the gain of every possible move of a run up to date.

M is the information matrix, A is its inverse, and K has the loadings of a trace criterion.

Let a run's row change by δ and its weight from w to w′, and let u be the row less its block's mean.
Then M changes by [δ u]·S·[δ u]ᵀ, which has rank two. With T′ the block's new total and g = w′ − w,

    S = [[w′ − w′²/T′, w′ − w′g/T′], [·, g − g²/T′]]        G = [δ u]ᵀ·M⁻¹·[δ u]

    det M′/det M = det(I + SG)        M′⁻¹ = M⁻¹ − M⁻¹[δ u]·(S⁻¹ + G)⁻¹·[δ u]ᵀM⁻¹

Point exchange, coordinate exchange and swaps between blocks are all of this form. A symmetric
2 × 2 matrix is written as its three entries: δδ, δu and uu.
"""

import math

from solvers.design.exact.compiling import inlined, inner
from solvers.design.exact.layout import EVALUATIONS, SCORE, TRACE, RunOptions, SearchGoal, Tables
from solvers.numerics.arrays import Floats, Ints

Pair = tuple[float, float, float]


@inner
def update_of(weight: float, new_weight: float, total: float) -> Pair:
    """Return the 2 × 2 core of the rank-two update to the information matrix when one run changes.

    The run's weight (1 / variance) goes from `weight` to `new_weight`, in a block whose weights sum
    to `total`. The core is symmetric, so only three entries are returned.
    """
    gain = new_weight - weight
    share = 1 / (total + gain)
    own = new_weight * share
    return new_weight - new_weight * own, new_weight - gain * own, gain - gain * gain * share


@inner
def woodbury(update: Pair, forms: Pair) -> tuple[float, Pair]:
    """Return the two parts of Woodbury's identity for a rank-two update M + USUᵀ of a matrix M.

    `update` is S and `forms` is G = UᵀM⁻¹U, both symmetric 2 × 2 matrices given as three entries.
    The results are the ratio of the new determinant to the old, and (S⁻¹ + G)⁻¹ times that ratio.
    """
    (dd, du, uu), (a, b, c) = update, forms
    size = dd * uu - du * du
    ratio = 1 + dd * a + 2 * du * b + uu * c + size * (a * c - b * b)
    return ratio, (dd + size * c, du - size * b, uu + size * a)


@inner
def trace_gain(trace: float, ratio: float, core: Pair, forms: Pair) -> float:
    """Return the factor by which changing one run improves a sum of variances: old sum / new sum.

    The old sum is `trace` = tr(KᵀM⁻¹K), for the information matrix M. `ratio` and `core` come from
    `woodbury`, and `forms` is UᵀM⁻¹KKᵀM⁻¹U for the update's two vectors U.
    """
    left = trace * ratio - (core[0] * forms[0] + 2 * core[1] * forms[1] + core[2] * forms[2])
    return trace * ratio / left if left > 0 else 0.0


@inner
def dot(left: Floats, right: Floats) -> float:
    """Return the dot product of two vectors."""
    total = 0.0
    for at in range(len(left)):
        total += left[at] * right[at]
    return total


@inner
def add_multiple(out: Floats, factor: float, vector: Floats) -> None:
    """Add factor · vector to `out`, in place."""
    for at in range(len(out)):
        out[at] += factor * vector[at]


@inner
def set_multiple(out: Floats, factor: float, vector: Floats) -> None:
    """Write factor · vector into `out`."""
    for at in range(len(out)):
        out[at] = factor * vector[at]


@inner
def times(matrix: Floats, vector: Floats, out: Floats) -> None:
    """Write the product of a matrix and a vector into `out`."""
    for at in range(len(out)):
        out[at] = dot(matrix[at], vector)


@inner
def grid_entry(factors: Ints, parts: Floats, levels: Ints, term: int) -> float:
    """Return one term's entry in the model matrix, for a run with these levels of the factors."""
    value = 1.0
    for degree in range(len(factors)):
        value *= parts[degree, term, levels[factors[degree, term]]]
    return value


@inner
def obeys_rules(rules: Floats, levels: Ints) -> bool:
    """Whether a run with these levels of the factors obeys all the region's constraints."""
    for rule in range(len(rules)):
        total = 0.0
        for factor in range(len(levels)):
            total += rules[rule, factor, levels[factor]]
        if total > 0:
            return False
    return True


@inner
def read_row(options: RunOptions, levels: Ints, row: Floats) -> float:
    """Write a run's row of the model matrix into `row`, and return its weight (1 / variance)."""
    for term in range(len(row)):
        if len(options.rows):
            row[term] = options.rows[levels[0], term, levels[1]]
        else:
            row[term] = grid_entry(options.factors, options.parts, levels, term)
    return options.weights[levels[0], levels[1]] if len(options.weights) else 1.0


@inner
def evaluate(options: RunOptions, goal: SearchGoal, tables: Tables) -> None:
    """Score the current design from scratch, and store the score and the constraints' totals.

    Two by-products are left in `tables.scratch`: the Cholesky factor L of the information matrix
    and, for a sum-of-variances criterion with loadings K, the matrix (L⁻¹K)ᵀ.
    """
    rows, mean, lower, terms = tables.rows, tables.vectors[0], tables.scratch[0], len(goal.base)
    for term in range(terms):
        set_multiple(lower[term], 1.0, goal.base[term])
    for block in range(len(goal.starts) - 1):
        first, stop, total = goal.starts[block], goal.starts[block + 1], goal.prior
        set_multiple(mean, 0.0, goal.base[0])
        for run in range(first, stop):
            tables.weights[run] = read_row(options, tables.settings[run], rows[run])
            add_multiple(mean, tables.weights[run], rows[run])
            total += tables.weights[run]
        tables.totals[block] = total
        for run in range(first, stop):
            centred = tables.centred[run]
            set_multiple(centred, 1.0, rows[run])
            add_multiple(centred, -1 / total, mean)
            for term in range(terms):
                factor = tables.weights[run] * rows[run, term]
                if factor != 0:
                    add_multiple(lower[term, : term + 1], factor, centred)
    score = trace = 0.0
    for row in range(terms):
        for column in range(row):
            rest = lower[row, column] - dot(lower[row, :column], lower[column])
            lower[row, column] = rest / lower[column, column]
        pivot = max(lower[row, row] - dot(lower[row, :row], lower[row]), 1e-30)
        lower[row, row] = math.sqrt(pivot)
        score += math.log(pivot)
    for column in range(goal.loadings.shape[1]):
        spread = tables.scratch[1, column]
        for row in range(terms):
            rest = goal.loadings[row, column] - dot(lower[row, :row], spread)
            spread[row] = rest / lower[row, row]
        trace += dot(spread, spread)
    tables.state[SCORE], tables.state[TRACE] = -terms * math.log(trace) if trace else score, trace
    tables.state[EVALUATIONS] += 1
    for limit in range(len(tables.spent)):
        tables.spent[limit] = 0
        for levels in tables.settings:
            tables.spent[limit] += options.costs[limit, levels[0], levels[1]]


@inner
def invert(goal: SearchGoal, tables: Tables) -> None:
    """Compute the inverse information matrix A, from the Cholesky factor that `evaluate` left.

    For a trace criterion with loadings K, compute AKKᵀA too. Both go into `tables.matrices`.
    """
    lower, inverse, terms = tables.scratch[0], tables.scratch[2], len(goal.base)
    for row in range(terms):
        set_multiple(inverse[row], 0.0, goal.base[0])
        inverse[row, row] = 1 / lower[row, row]
        for earlier in range(row):
            factor = -lower[row, earlier] / lower[row, row]
            add_multiple(inverse[row, : earlier + 1], factor, inverse[earlier])
    for matrix in tables.matrices:
        for row in range(terms):
            set_multiple(matrix[row], 0.0, goal.base[0])
    for row in range(terms):
        for term in range(row + 1):
            add_multiple(tables.matrices[0, term, : row + 1], inverse[row, term], inverse[row])
    for column in range(goal.loadings.shape[1]):
        spread = tables.vectors[0]
        set_multiple(spread, 0.0, goal.base[0])
        for row in range(terms):
            add_multiple(spread[: row + 1], tables.scratch[1, column, row], inverse[row])
        for term in range(terms):
            add_multiple(tables.matrices[1, term], spread[term], spread)


@inner
def project(options: RunOptions, tables: Tables, count: int, runs: range) -> None:
    """Compute the dot products of work vectors with each candidate change to a run's model row.

    This covers the given `runs`, and the first `count` of `tables.vectors`. Each product is stored
    in two parts, as `tables.along` minus `tables.offsets`. When runs are picked from a list,
    consecutive runs with the same hard-to-change setting share the first one's `along`.
    """
    vectors, along, sums = tables.vectors, tables.along, tables.sums[: len(runs)]
    for which in range(count):
        # A grid has few moves, so it is the loop over the runs that goes innermost.
        for move in range(len(options.moves)):
            for at in range(len(sums)):
                sums[at] = 0
            for depth in range(options.moves[move, 2]):
                entry = vectors[which, options.terms[depth, move]]
                add_multiple(sums, entry, tables.changes[move, depth, runs.start :])
            for at in range(len(sums)):
                along[which, runs.start + at, move] = sums[at]
        for run in range(runs.start, runs.stop if len(options.rows) else 0):
            out, hard = along[which, run], tables.settings[run, 0]
            tables.offsets[which, run] = dot(tables.rows[run], vectors[which])
            if run == runs.start or hard != tables.settings[run - 1, 0]:
                set_multiple(out, vectors[which, 0], options.rows[hard, 0])
                for term in range(1, vectors.shape[1]):
                    add_multiple(out, vectors[which, term], options.rows[hard, term])


@inner
def renew(options: RunOptions, tables: Tables, run: int, source: int) -> None:
    """Recompute the cached terms that rate each candidate change to one run, after it has changed.

    When runs are picked from a list, `tables.squares` is updated from the entries of the run
    `source`. The model row that those entries were computed for must be in `tables.vectors[5]`.
    With a `source` of −1, they are computed from scratch.
    """
    levels, row, squares = tables.settings[run], tables.rows[run], tables.squares
    for move in range(len(options.moves)):
        factor, step, depth = options.moves[move, 0], options.moves[move, 1], options.moves[move, 2]
        level, changes, terms = levels[factor], tables.vectors[0], options.terms
        levels[factor] = (level + step) % options.levels[factor]
        tables.room[run, move] = obeys_rules(options.rules, levels)
        for at in range(depth):
            entry = grid_entry(options.factors, options.parts, levels, terms[at, move])
            tables.changes[move, at, run] = changes[at] = entry - row[terms[at, move]]
        levels[factor] = level
        for which in range(len(squares)):
            total = 0.0
            for at in range(depth):
                if changes[at] == 0:  # as for all but two of a category's columns
                    continue
                line = tables.matrices[which, terms[at, move]]
                part = 0.5 * changes[at] * line[terms[at, move]]
                for other in range(at):
                    part += changes[other] * line[terms[other, move]]
                total += changes[at] * part
            squares[which, run, move] = 2 * total

    shift, along, offsets = tables.vectors[5], tables.along, tables.offsets
    add_multiple(shift, -1.0, row)
    for which in range(len(squares)):
        matrix, is_rebased = tables.matrices[which], len(options.rows) > 0 and source >= 0
        times(matrix, tables.centred[run], tables.vectors[0])
        tables.own[which, run] = dot(tables.vectors[0], tables.centred[run])
        if is_rebased:
            times(matrix, shift, tables.vectors[1])
        project(options, tables, 1 + is_rebased, range(run, run + 1))
        for move in range(squares.shape[2]):
            tables.crosses[which, run, move] = along[0, run, move] - offsets[0, run]
        if is_rebased:
            rest = -2 * offsets[1, run] - dot(tables.vectors[1], shift)
            for move in range(squares.shape[2]):
                before = squares[which, source, move]
                squares[which, run, move] = before + 2 * along[1, run, move] + rest
        elif len(options.rows):
            set_multiple(squares[which, run], 0.0, along[0, run])
            for term in range(len(row)):
                set_multiple(tables.vectors[0], 1.0, matrix[term])
                project(options, tables, 1 + is_rebased, range(run, run + 1))
                for move in range(squares.shape[2]):
                    change = options.rows[levels[0], term, move] - row[term]
                    squares[which, run, move] += change * (along[0, run, move] - offsets[0, run])


@inlined
def refresh(options: RunOptions, goal: SearchGoal, tables: Tables) -> None:
    """Recompute all of the search's tables from the design's settings, clearing rounding errors."""
    evaluate(options, goal, tables)
    invert(goal, tables)
    settings = tables.settings
    for run in range(len(settings)):
        follows = run > 0 and settings[run, 0] == settings[run - 1, 0]
        set_multiple(tables.vectors[5], 1.0, tables.rows[run - follows])
        renew(options, tables, run, run - 1 if follows else -1)
        if len(options.rows) and not follows:
            set_multiple(tables.room[settings[run, 0]], 1.0, options.most[settings[run, 0]])
    for run in range(len(settings) if len(options.rows) else 0):
        tables.room[settings[run, 0], settings[run, 1]] -= 1


@inner
def follow(options: RunOptions, goal: SearchGoal, tables: Tables, run: int, block: int) -> bool:
    """Update the search's tables after one run's settings have changed, by a rank-two update.

    The caller must then call `renew` for that run. Return False, and leave the job to `refresh`, if
    the information matrix changes so much that the update would be inaccurate.
    """
    vectors, centred, is_trace = tables.vectors, tables.centred, len(tables.matrices) > 1
    change, before, count = vectors[4], vectors[5], 2 * len(tables.matrices)
    weight, new_weight = tables.weights[run], read_row(options, tables.settings[run], change)
    add_multiple(change, -1.0, tables.rows[run])
    set_multiple(before, 1.0, centred[run])
    for which in range(count):
        times(tables.matrices[which // 2], vectors[4 + which % 2], vectors[which])
    g = dot(vectors[0], change), dot(vectors[0], before), dot(vectors[1], before)
    h = dot(vectors[2], change), dot(vectors[2], before), dot(vectors[3], before)
    ratio, core = woodbury(update_of(weight, new_weight, tables.totals[block]), g)
    if not 1 / 30 < ratio < 30:
        return False
    gain = trace_gain(tables.state[TRACE], ratio, core, h) if is_trace else ratio
    if gain <= 0:
        return False
    tables.state[SCORE] += math.log(gain) * (len(change) if is_trace else 1)
    tables.state[TRACE] /= gain
    tables.totals[block] += new_weight - weight
    tables.weights[run] = new_weight

    # With t and s a vector's products with A[δ u] and with AKKᵀA[δ u], a form of A loses tᵀCt, and
    # one of AKKᵀA loses tᵀCs + sᵀCt − tᵀEt, where E = CHC.
    c0, c1, c2 = core[0] / ratio, core[1] / ratio, core[2] / ratio
    e0 = c0 * (c0 * h[0] + 2 * c1 * h[1]) + c1 * c1 * h[2]
    e1 = c0 * (c1 * h[0] + c2 * h[1]) + c1 * (c1 * h[1] + c2 * h[2])
    e2 = c1 * (c1 * h[0] + 2 * c2 * h[1]) + c2 * c2 * h[2]
    project(options, tables, count, range(len(centred)))
    along, offsets, source = tables.along, tables.offsets, 0
    for other in range(len(centred)):
        if not len(options.rows) or tables.settings[other, 0] != tables.settings[source, 0]:
            source = other
        # Its u loses [δ u]·shift, as its block's mean moves.
        shift0 = shift1 = 0.0
        if goal.starts[block] <= other < goal.starts[block + 1]:
            shift0 = new_weight / tables.totals[block] - (other == run)
            shift1 = (new_weight - weight) / tables.totals[block]
            if abs(shift0) > 1e-200:
                add_multiple(centred[other], -shift0, change)
                add_multiple(centred[other], -shift1, before)
        t0, t1 = dot(centred[other], vectors[0]), dot(centred[other], vectors[1])
        k0, k1 = shift0 + c0 * t0 + c1 * t1, shift1 + c1 * t0 + c2 * t1
        moved = shift0 * (shift0 * g[0] + 2 * shift1 * g[1]) + shift1 * shift1 * g[2]
        tables.own[0, other] -= t0 * (k0 + shift0) + t1 * (k1 + shift1) + moved
        squares, crosses = tables.squares[0, other], tables.crosses[0, other]
        along0, along1 = along[0, source], along[1, source]
        offset0, offset1 = offsets[0, other], offsets[1, other]
        for move in range(len(squares)):
            y0, y1 = along0[move] - offset0, along1[move] - offset1
            squares[move] -= y0 * (c0 * y0 + 2 * c1 * y1) + c2 * y1 * y1
            crosses[move] -= y0 * k0 + y1 * k1
        if not is_trace:
            continue
        s0, s1 = dot(centred[other], vectors[2]), dot(centred[other], vectors[3])
        l0, l1 = c0 * s0 + c1 * s1 - e0 * t0 - e1 * t1, c1 * s0 + c2 * s1 - e1 * t0 - e2 * t1
        moved = shift0 * (shift0 * h[0] + 2 * shift1 * h[1]) + shift1 * shift1 * h[2]
        tables.own[1, other] -= s0 * (k0 + shift0) + s1 * (k1 + shift1) + t0 * l0 + t1 * l1 + moved
        squares, crosses = tables.squares[1, other], tables.crosses[1, other]
        along2, along3 = along[2, source], along[3, source]
        offset2, offset3 = offsets[2, other], offsets[3, other]
        for move in range(len(squares)):
            y0, y1 = along0[move] - offset0, along1[move] - offset1
            z0, z1 = along2[move] - offset2, along3[move] - offset3
            part0 = 2 * (c0 * z0 + c1 * z1 - e1 * y1) - e0 * y0
            squares[move] -= y0 * part0 + y1 * (2 * (c1 * z0 + c2 * z1) - e2 * y1)
            crosses[move] -= z0 * k0 + z1 * k1 + y0 * l0 + y1 * l1

    for term in range(len(change)):
        t0, t1, s0, s1 = vectors[0, term], vectors[1, term], vectors[2, term], vectors[3, term]
        k0, k1 = c0 * t0 + c1 * t1, c1 * t0 + c2 * t1
        for at in range(len(change)):
            tables.matrices[0, term, at] -= k0 * vectors[0, at] + k1 * vectors[1, at]
        l0, l1 = c0 * s0 + c1 * s1 - e0 * t0 - e1 * t1, c1 * s0 + c2 * s1 - e1 * t0 - e2 * t1
        for at in range(len(change) if is_trace else 0):
            first = l0 * vectors[0, at] + l1 * vectors[1, at]
            tables.matrices[1, term, at] -= first + k0 * vectors[2, at] + k1 * vectors[3, at]
    set_multiple(vectors[5], 1.0, tables.rows[run])
    add_multiple(tables.rows[run], 1.0, change)
    return True
