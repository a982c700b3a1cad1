"""Pick a shortlist of arms from a large pool in one pass: the highest ranked, and a sample."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from solvers.numerics.arrays import Floats, Ints, largest, union
from solvers.numerics.blocks import Block, RowBlocks
from solvers.numerics.span import QuadraticForm
from solvers.stopping import ShouldStop


@dataclass(frozen=True)
class SelectionRule:
    """A rule for shortlisting arms of a large pool by the value of a quadratic form.

    It keeps the `highest` arms, and draws `drawn` more with chances that grow with their excess
    over `floor`. The sample adds variety, since the highest may all be copies of one vector.
    """

    forms: QuadraticForm
    highest: int
    drawn: int = 0
    floor: float = 0.0


@dataclass(frozen=True)
class _Kept:
    arms: Block
    merits: Floats  # ranking × arm


def shortlist(blocks: RowBlocks, wanted: Sequence[SelectionRule], should_stop: ShouldStop) -> Block:
    """Read the pool once, and return every arm that at least one of the selection rules keeps."""
    counts = [count for each in wanted for count in (each.highest, each.drawn) if count]
    work = partial(_rank, wanted, counts, blocks.passes)
    kept: _Kept = blocks.fold(work, partial(_merge, counts), should_stop)
    return kept.arms


def _rank(wanted: Sequence[SelectionRule], counts: Sequence[int], seed: int, block: Block) -> _Kept:
    random, merits = np.random.default_rng([seed, block.indices[0]]), []
    for each in wanted:
        merits.append(forms := each.forms(block.rows))
        if each.drawn:  # the largest of these are a weighted sample without replacement
            excess = np.where(forms > each.floor, forms - each.floor, -np.inf)
            merits.append(excess / random.standard_exponential(len(forms)))
    best = _best(merits, counts)
    return _Kept(block.take(best), np.array([own[best] for own in merits]))


def _merge(counts: Sequence[int], earlier: _Kept, later: _Kept) -> _Kept:
    merits = np.hstack([earlier.merits, later.merits])
    best, edge = _best(list(merits), counts), len(earlier.arms)
    arms = earlier.arms.take(best[best < edge]).join(later.arms.take(best[best >= edge] - edge))
    return _Kept(arms, merits[:, best])


def _best(merits: Sequence[Floats], counts: Sequence[int]) -> Ints:
    tops = ((own, largest(own, count)) for own, count in zip(merits, counts, strict=True))
    return union(*(top[own[top] > -np.inf] for own, top in tops))
