"""Lists a model's terms, each with the contrasts that test whether it has an effect."""

from dataclasses import dataclass, field

import numpy as np

from solvers.numerics.arrays import Floats
from solvers.numerics.intercept import columns_of_ones
from solvers.space.model_matrix import Model, TermColumns
from solvers.space.nonlinear import NonlinearModel
from solvers.space.pool import Pool
from solvers.space.run_sheet import vector_headings


@dataclass(frozen=True)
class TermHypothesis:
    """One term of a model, with the columns that its test of no effect is about."""

    name: str
    columns: list[int]
    categories: list[tuple[int, int]] = field(default_factory=list)  # levels, and columns
    coded_span: float | None = None  # how far its columns range, if its factors are coded
    is_blend: bool = False  # then "no effect" is that the components are alike, not that they are 0

    @property
    def own_contrasts(self) -> Floats:
        """The contrasts that are 0 if the term has no effect, on the term's own columns."""
        units = np.eye(len(self.columns))
        return units[:-1] - units[-1] if self.is_blend else units

    def contrasts(self, width: int) -> Floats:
        """Return the term's contrasts as rows over all `width` columns of the model."""
        own = self.own_contrasts
        rows = np.zeros((len(own), width))
        rows[:, self.columns] = own
        return rows


def terms_of(pool: Pool) -> list[TermHypothesis]:
    """Return the terms of a pool's model that can be tested for an effect.

    If the arms are plain vectors, each column except the intercept is a term. In a nonlinear model,
    each parameter is one.
    """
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
    is_even = _even_columns(model)

    def coded_span(term: TermColumns) -> float | None:
        if not term.is_coded:
            return None
        return 1.0 if is_even[term.columns[0]] and not term.categories else 2.0

    terms = [
        TermHypothesis(term.name, list(term.columns), term.categories, coded_span(term))
        for term in every
        if term not in blend
    ]
    if blend:
        name, columns = " + ".join(t.name for t in blend), [t.columns[0] for t in blend]
        terms.insert(0, TermHypothesis(name, columns, [(len(blend), len(blend))], is_blend=True))
    return terms


def _even_columns(model: Model) -> list[bool]:
    """Return whether each coded column has only even powers, and so runs from 0 to 1, as x² does.

    Such a column stays positive when any one factor goes from its highest level to its lowest.
    """
    corners = np.tile([f.level_values.max() for f in model.factors], (len(model.factors), 1))
    np.fill_diagonal(corners, [f.level_values.min() for f in model.factors])
    return [bool(column.min() > 0) for column in model.columns(corners).T]
