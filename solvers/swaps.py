"""What moving one pull from one arm to another does to M⁻¹, for many such swaps at once."""

from collections.abc import Callable

import numpy as np

from solvers.arrays import Floats, Ints, largest, squared_norms

_LEAST_RATIO = 1e-10  # keeps the formulas finite for a swap that makes M singular
_LOOKS = 24  # swaps in each batch that `refine` scores exactly


class Swaps:
    """Results are tables: a row for each arm that gives up a pull, a column for each that gains.

    All vectors are in coordinates where M = I, which `root` maps to.
    """

    def __init__(self, root: Floats, leaving: Floats, entering: Floats) -> None:
        self.root = root
        self._leaving, self._entering = leaving, entering
        self._out = 1 - squared_norms(leaving)
        self._in = 1 + squared_norms(entering)
        self._cross = leaving @ entering.T
        ratios = np.square(self._cross)
        ratios += self._out[:, None] * self._in
        self.determinant_ratios = np.maximum(ratios, _LEAST_RATIO, out=ratios)
        self.penalty: Floats = np.zeros(ratios.shape)  # infinite for a swap that is not allowed
        self.extra_cost = 0.0  # of exact scores, in the units of the search's allowance

    def traces(self, spread: Floats) -> Floats:
        """tr(KᵀM⁻¹K) after each swap, where spread = rootᵀK."""
        leaving, entering = self._leaving @ spread, self._entering @ spread
        change = (2 * leaving) @ entering.T
        change *= self._cross
        change += np.array([self._out, -squared_norms(leaving)]).T @ np.array(
            [squared_norms(entering), self._in]
        )
        change /= self.determinant_ratios
        total = float(np.vdot(spread, spread))
        traces: Floats = np.maximum(total - change, _LEAST_RATIO * total)
        return traces

    def variances(self, picked: Ints, targets: Floats) -> Floats:
        """zᵀM⁻¹z for each picked swap (a flat position in the table) and each target."""
        gain, loss = self._rank_two(picked)
        self.extra_cost += 100 + len(targets) * (0.3 + 0.03 * len(self.root))
        variances: Floats = np.square(loss @ targets.T) - np.square(gain @ targets.T)
        variances += squared_norms(targets)
        return variances

    def covariances(self, picked: Ints, spread: Floats) -> Floats:
        """KᵀM⁻¹K for each picked swap, where spread = rootᵀK."""
        gain, loss = (part @ spread for part in self._rank_two(picked))
        self.extra_cost += 100 + 0.08 * len(picked) * len(spread) ** 2
        change = loss[:, :, None] * loss[:, None, :] - gain[:, :, None] * gain[:, None, :]
        covariances: Floats = spread.T @ spread + change
        return covariances

    def refine(self, hopes: Floats, score: Callable[[Ints], Floats]) -> Floats:
        """Exact scores, less the penalty, for the swaps with the highest hopes; -inf elsewhere."""
        hoped = (hopes - self.penalty).ravel()
        picked = largest(hoped, _LOOKS)
        scores = np.full(hoped.shape, -np.inf)
        scores[picked] = score(picked) - self.penalty.ravel()[picked]
        return scores.reshape(hopes.shape)

    def _rank_two(self, picked: Ints) -> tuple[Floats, Floats]:
        """g and l with M⁻¹ = I − ggᵀ + llᵀ after each picked swap."""
        out, into = np.divmod(picked, len(self._entering))
        entering, grown = self._entering[into], self._in[into, None]
        loss = self._leaving[out] - entering * (self._cross[out, into, None] / grown)
        loss *= np.sqrt(grown / self.determinant_ratios[out, into, None])
        return entering / np.sqrt(grown), loss
