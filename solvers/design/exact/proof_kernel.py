"""The compiled loop of `proof.prove`: depth-first branch and bound on the arms' pulls."""

import math
from typing import NamedTuple

from solvers.design.exact.compiling import entry, inner
from solvers.numerics.arrays import Floats, Ints

ARM, LOWER, UPPER, WEIGHT = range(4)  # the rows of a node, which has a column for each arm
TIE = 1 + 1e-9  # scores within this ratio count as equal
_MOST_ROUNDS = 30  # of exchanges at a node, before it is split however loosely solved


class Tree(NamedTuple):
    """The stack of open nodes of the branch-and-bound search, with its data and work arrays."""

    rows: Floats
    loadings: Floats  # Kᵀ, square and upper triangular; empty for D
    total: float  # of every design's pulls
    nodes: Floats  # a stack
    sizes: Ints  # how many arms each node has left
    found: Floats  # the pulls of a better design, once there is one
    whitened: Floats  # a column z = L⁻¹x for each arm, where M = LLᵀ; then L⁻¹K
    loaded: Floats  # a column y = KᵀM⁻¹x for each arm
    work: Floats  # for each arm: |z|², its product with one z, the same two for y, and a gain


@inner
def _settle(node: Floats, size: int, total: float) -> tuple[int, float]:
    """Tidy a branch-and-bound node: drop arms capped at 0, and fit its weights to their bounds.

    Return how many arms remain, and how many pulls are left once every arm has its minimum. The
    second number is −1 if the node is infeasible.
    """
    kept, left, room, missing = 0, total, 0.0, total
    for i in range(size):
        if node[UPPER, i] > 0:
            node[WEIGHT, i] = min(max(node[WEIGHT, i], node[LOWER, i]), node[UPPER, i])
            left, room = left - node[LOWER, i], room + node[UPPER, i]
            missing -= node[WEIGHT, i]
            for row in range(4):
                node[row, kept] = node[row, i]
            kept += 1
    # Weights strictly within their limits move first, which keeps the support small.
    for attempt in range(2):
        is_short, movable = missing > 1e-12 * total, 1e-100  # rounding must not widen the support
        for is_moving in range(2):
            share = max(-1.0, min(1.0, missing / movable)) if is_moving else 0.0
            for i in range(kept):
                up, down = node[UPPER, i] - node[WEIGHT, i], node[WEIGHT, i] - node[LOWER, i]
                free = max(min(up, down) if attempt == 0 else up if is_short else down, 0.0)
                node[WEIGHT, i] += share * free
                movable, missing = movable + free, missing - share * free
    return kept, left if left >= 0 and room >= total else -1.0


@inner
def _whiten(tree: Tree, node: Floats, size: int) -> tuple[float, float]:
    """Recompute the arms' vectors in coordinates where a node's information matrix is the identity.

    It fills `tree.whitened` and `tree.loaded` from scratch, by Gram–Schmidt. Return the score of
    the node's weights, and the factor that turns a column's squared length into the score's
    derivative in that arm's weight.
    """
    z, y, d, k = tree.whitened, tree.loaded, tree.rows.shape[1], len(tree.loadings)
    for i in range(size + k):
        source = tree.rows[int(node[ARM, i])] if i < size else tree.loadings[i - size]
        for a in range(d):
            z[a, i] = source[a]
    log_det = trace = 0.0
    for a in range(d):
        for b in range(a, d):
            product = 0.0
            for i in range(size):
                product += node[WEIGHT, i] * z[a, i] * z[b, i]
            if b == a:
                # Any positive definite M gives a valid bound, so a zero pivot is just raised.
                log_det += math.log(max(product, 1e-16))
                factor = 1 / math.sqrt(max(product, 1e-16))
                for i in range(size + k):
                    z[a, i] *= factor
            else:
                for i in range(size + k):
                    z[b, i] -= product * z[a, i]
    for b in range(k):
        y[b, :size] = 0.0
        for a in range(b, d):
            loading = z[a, size + b]
            trace += loading**2
            for i in range(size):
                y[b, i] += loading * z[a, i]
    return (1 / trace, 1 / trace**2) if k else (math.exp(log_det / d), math.exp(log_det / d) / d)


@inner
def _products(columns: Floats, size: int, arm: int, products: Floats) -> None:
    """Write the dot products of column `arm` with the first `size` columns into `products`."""
    products[:size] = 0.0
    for a in range(len(columns)):
        factor = columns[a, arm]
        for i in range(size):
            products[i] += factor * columns[a, i]


@inner
def _update(columns: Floats, size: int, arm: int, scale: float, by: Floats, out: Floats) -> None:
    """Subtract scale·by[i] times column `arm` from each column i, in place.

    Each column's new squared length is written into `out`.
    """
    out[:size] = 0.0
    for a in range(len(columns)):
        factor = scale * columns[a, arm]
        for i in range(size):
            columns[a, i] -= factor * by[i]
            out[i] += columns[a, i] ** 2


@inner
def _exchange(tree: Tree, node: Floats, size: int) -> None:
    """Improve a node's continuous weights by one vertex-exchange step between two arms.

    Weight goes to the arm i with the largest derivative p of the score, from the arm j that makes
    the score rise most. A step t raises it by about t·slope − t²·bend/2, where slope = pᵢ − pⱼ,
    bend = gᵢpⱼ + gⱼpᵢ − 2gᵢⱼpᵢⱼ, and g and p are inner products of the columns of `tree.whitened`
    and `tree.loaded`. For D-optimality p is g, and the formula is exact for the determinant.
    """
    z, y, is_trace = tree.whitened, tree.loaded, len(tree.loadings) > 0
    g, gi, gains = tree.work[0], tree.work[1], tree.work[4]
    p, pi = tree.work[2 if is_trace else 0], tree.work[3 if is_trace else 1]
    for j in range(size):
        gains[j] = p[j] if node[WEIGHT, j] < node[UPPER, j] else -1.0
    i = _largest(gains, size)
    _products(z, size, i, gi)
    if is_trace:
        _products(y, size, i, pi)
    variance, price = g[i], gains[i]
    for j in range(size):
        slope = max(price - p[j], 0.0)
        bend = max(variance * p[j] + g[j] * price - 2 * gi[j] * pi[j], 1e-100)
        step = min(slope / bend, node[WEIGHT, j] - node[LOWER, j])
        gains[j] = step * (2 * slope - step * bend)
    j = _largest(gains, size)
    if gains[j] <= 0:
        return
    slope, bend = p[i] - p[j], max(g[i] * p[j] + g[j] * p[i] - 2 * gi[j] * pi[j], 1e-100)
    if is_trace:  # the trace's change is a ratio of quadratics, so its best step solves another
        leading = slope * (g[i] * g[j] - gi[j] ** 2) - bend * (g[i] - g[j])
        bend += math.sqrt(max(bend**2 - slope * leading, 0.0))
    step = min(slope / bend, node[UPPER, i] - node[WEIGHT, i], node[WEIGHT, j] - node[LOWER, j])
    for arm, change in ((i, step), (j, -step)):
        if change < 0:
            _products(z, size, arm, gi)
        ratio = max(1 + change * gi[arm], 1e-9)
        node[WEIGHT, arm] += change
        _update(z, size, arm, change / (ratio + math.sqrt(ratio)), gi, g)
        if is_trace:
            _update(y, size, arm, change / ratio, gi, p)


@inner
def _largest(values: Floats, size: int) -> int:
    index, value = 0, values[0]
    for i in range(size):
        if values[i] > value:
            index, value = i, values[i]
    return index


@inner
def _best_fill(node: Floats, size: int, prices: Floats, left: float) -> tuple[float, float]:
    """Maximise Σ pulls · prices within a node's bounds on each arm, by filling arms greedily.

    `left` pulls are to be placed above the lower bounds. Return the maximum, and the marginal value
    in `prices`, at which those pulls run out.
    """
    low, margin = -1.0, math.inf
    for i in range(size):
        if low < prices[i] < margin:
            dearer = 0.0
            for j in range(size):
                dearer += node[UPPER, j] - node[LOWER, j] if prices[j] > prices[i] else 0.0
            low, margin = (prices[i], margin) if dearer > left else (low, prices[i])
    most = margin * left
    for i in range(size):
        most += node[LOWER, i] * prices[i]
        most += (node[UPPER, i] - node[LOWER, i]) * max(prices[i] - margin, 0.0)
    return most, margin


@entry
def proof(
    tree: Tree, depth: int, rounds: int, best: float, ceiling: float, work: int
) -> tuple[int, int, float, float, int]:
    """Run branch and bound for a while, looking for an exact design that scores above `ceiling`.

    It pauses after about `work` multiplications, and returns (depth, rounds, best, ceiling, nodes
    begun). Pass the first four back to resume. `depth` counts the open nodes, `rounds` the passes
    of weight optimisation on the current one, and `best` is the best score so far.

    A depth of 0 means that it has finished: no design scores above both `ceiling` and `best`. If
    the stack is too full to split a node, `ceiling` is raised to that node's upper bound.
    """
    is_trace, d, begun = len(tree.loadings) > 0, tree.rows.shape[1], 0
    variances, prices, merits = tree.work[0], tree.work[2 if is_trace else 0], tree.work[4]
    while depth > 0 and work > 0:
        node, is_last = tree.nodes[depth - 1], depth == len(tree.nodes)
        size, left = _settle(node, tree.sizes[depth - 1], tree.total)
        tree.sizes[depth - 1] = size
        work -= (size + 30) * d * (d + 10) * (2 if is_trace else 1)
        begun += rounds == 0
        if left < 0:
            depth, rounds = depth - 1, 0
            continue
        score, scale = _whiten(tree, node, size)
        _update(tree.whitened, size, size - 1, 0.0, node[WEIGHT], variances)  # only the squares
        if is_trace:
            _update(tree.loaded, size, size - 1, 0.0, node[WEIGHT], prices)
        most, margin = _best_fill(node, size, prices, left)
        bound = scale * most
        # A singular design's raised pivot shows as a score above its own bound.
        if left == 0 and best * TIE < score < bound * TIE:
            best, tree.found[:] = score, 0.0
            for i in range(size):
                tree.found[int(node[ARM, i])] = node[LOWER, i]
        cutoff = max(ceiling, best * TIE)
        if bound <= cutoff or left == 0:
            depth, rounds = depth - 1, 0
            continue
        # Each pull against the marginal price lowers the bound, so only so many are possible.
        slack = (bound - cutoff) / scale
        for i in range(size):
            loss, room = abs(prices[i] - margin), node[UPPER, i] - node[LOWER, i]
            if loss * room > slack and prices[i] < margin:
                node[UPPER, i] -= room - math.floor(slack / loss)
            elif loss * room > slack:
                node[LOWER, i] += room - math.floor(slack / loss)
        # Once the weights beat the cutoff, solving on cannot close the node, and only guides us.
        if rounds < _MOST_ROUNDS and bound - score > (0 if is_last else 3 * (score - cutoff)):
            for _ in range(d // 2 + 1):
                _exchange(tree, node, size)
            rounds += 1
            continue
        rounds = 0
        if is_last:
            depth, ceiling = depth - 1, bound
            continue
        # Split where rounding down costs most, unless the weight is nearly whole. If all are
        # whole, raise a lower limit towards them, which leads to that design.
        for i in range(size):
            part, above = node[WEIGHT, i] % 1, node[WEIGHT, i] - node[LOWER, i]
            merit = (part * variances[i]) ** 2 * (1 - part) + 1e-30 * above
            merits[i] = merit if node[LOWER, i] < node[UPPER, i] else -1.0
            for row in range(4):
                tree.nodes[depth, row, i] = node[row, i]
        i = _largest(merits, size)
        if merits[i] >= 0:
            split = min(max(math.ceil(node[WEIGHT, i]), node[LOWER, i] + 1), node[UPPER, i])
            tree.nodes[depth, LOWER, i], node[UPPER, i] = split, split - 1
            tree.sizes[depth] = size
            depth += 1
    return depth, rounds, best, ceiling, begun
