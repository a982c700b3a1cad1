"""A model's terms, each as the hypothesis that it has no effect."""

from dataclasses import dataclass, field

import numpy as np

from solvers.analysis.intercept import columns_of_ones
from solvers.models.nonlinear import NonlinearModel
from solvers.models.pool import Pool
from solvers.models.run_sheet import vector_headings
from solvers.numerics.arrays import Floats


@dataclass(frozen=True)
class TermHypothesis:
    name: str
    columns: list[int]
    categories: list[tuple[int, int]] = field(default_factory=list)  # levels, and columns
    is_coded: bool = False
    is_blend: bool = False  # then "no effect" is that the components are alike, not that they are 0

    @property
    def own_contrasts(self) -> Floats:
        """On its own columns: what is 0 if it has no effect."""
        units = np.eye(len(self.columns))
        return units[:-1] - units[-1] if self.is_blend else units

    def contrasts(self, width: int) -> Floats:
        own = self.own_contrasts
        rows = np.zeros((len(own), width))
        rows[:, self.columns] = own
        return rows


def terms_of(pool: Pool) -> list[TermHypothesis]:
    """Each column of vectors but the ones is a term, and so is each parameter of a mean."""
    if pool.factorial is None:
        named = zip(vector_headings(pool), columns_of_ones(pool.vectors), strict=True)
        return [
            TermHypothesis(name, [at]) for at, (name, is_ones) in enumerate(named) if not is_ones
        ]
    model = pool.factorial.model
    if isinstance(model, NonlinearModel):
        return [TermHypothesis(name, [at]) for at, name in enumerate(model.names)]
    every = model.term_columns()
    blend = [term for term in every if term.is_component and not model.has_intercept]
    terms = [
        TermHypothesis(term.name, list(term.columns), term.categories, term.is_coded)
        for term in every
        if term not in blend
    ]
    if blend:
        name, columns = " + ".join(t.name for t in blend), [t.columns[0] for t in blend]
        terms.insert(0, TermHypothesis(name, columns, [(len(blend), len(blend))], is_blend=True))
    return terms
