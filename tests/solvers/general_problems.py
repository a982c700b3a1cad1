"""Problems with guesses, several rows, costs or subjects, and independent answers to them.

All is worked out from the definitions, in raw coordinates.
"""

from itertools import accumulate, pairwise, product

import numpy as np
from scipy.optimize import linprog

from solvers.numerics.limits import Constraint
from solvers.problem import DesignProblem, Guesses

KINDS = ("guesses", "worst", "rows", "named", "costs", "subjects")
FEATURES = (*KINDS, "existing", "limit", "caps")


def go_together(features):
    clashes = ({"guesses", "worst"}, {"subjects", "costs"}, {"subjects", "caps"})
    return not any(clash <= set(features) for clash in clashes)


def made_up(seed, features, arms=30, runs=12, exact=False, criterion=None):
    """Return a random problem with these features. With costs, `runs` is the spend."""
    random, fields = np.random.default_rng(seed), {}
    widths = [int(random.integers(2, 5))]
    if {"guesses", "worst"} & set(features):
        widths = np.maximum(widths[0] - random.integers(2, size=random.integers(2, 6)), 2).tolist()
        robust = "worst" if "worst" in features else "average"
        fields["guesses"] = Guesses(widths, random.dirichlet([3] * len(widths)), robust)
    if "subjects" in features:
        fields["choices"], arms = 2, 2 * runs
    rows = int(random.integers(2, 4)) if "rows" in features else 1
    pool = random.normal(size=(arms, rows, sum(widths))) * random.uniform(0.5, 2, sum(widths))
    if "named" in features:
        fields["interest"] = np.concatenate([np.arange(width) < width - 1 for width in widths])
    if "costs" in features:
        fields |= {"costs": random.uniform(0.7, 2.5, arms).round(2), "spend": float(runs)}
    else:
        fields["budget"] = runs
    if "existing" in features:
        fields["existing"] = np.bincount(random.integers(arms, size=2), minlength=arms)
    if "limit" in features:
        marks = np.arange(arms) % 2 == 0
        is_total = "costs" in features and seed % 2
        limit = Constraint(marks, at_most=2.0) if is_total else Constraint(marks, max=0.34)
        fields["constraints"] = [limit]
    if "caps" in features:
        fields["max_pulls"] = 2
    return DesignProblem(
        pool if rows > 1 else pool[:, 0],
        criterion or "DAI"[seed % 3],
        rounding="exact" if exact or {"caps", "subjects"} & set(features) else "ceil",
        **fields,
    )


class Reference:
    """An independent scorer of a problem's designs, given as pulls that may be fractions."""

    def __init__(self, problem):
        self.problem, self.count = problem, len(problem.arms)
        arms = np.asarray(problem.arms, float).reshape(self.count, -1, problem.arms.shape[-1])
        widths = problem.guesses.widths if problem.guesses else [arms.shape[-1]]
        self.weights = problem.guesses.weights if problem.guesses else np.ones(1)
        self.is_worst = problem.guesses is not None and problem.guesses.robust == "worst"
        self.costs = np.ones(self.count) if problem.costs is None else problem.costs
        self.size = problem.spend or problem.budget or 1
        self.existing = np.zeros(self.count) if problem.existing is None else problem.existing
        self.grams, self.aims = [], []
        for first, last in pairwise(accumulate(widths, initial=0)):
            own = arms[..., first:last]
            self.grams.append(own.mT @ own)
            aim = np.eye(last - first)
            if problem.interest is not None:
                aim = aim[:, problem.interest[first:last]]
                aim = aim / np.sqrt(aim.sum() if problem.criterion == "I" else 1)
            elif problem.criterion == "I":
                aim = np.linalg.cholesky(self.grams[-1].mean(axis=0) / own.shape[1])
            self.aims.append(aim)
        self.counts = np.array([aim.shape[1] for aim in self.aims])

    def each(self, pulls):
        """Return each guess's score, for one design or many; 0 where it is singular."""
        scores = []
        for grams, aim in zip(self.grams, self.aims, strict=True):
            matrix = np.tensordot(pulls + self.existing, grams, 1) + 1e-11 * np.eye(len(aim))
            covariance = aim.T @ np.linalg.inv(matrix) @ aim
            if self.problem.criterion == "D":
                scores.append(np.exp(-np.linalg.slogdet(covariance)[1] / aim.shape[1]))
            else:
                scores.append(1 / np.abs(np.linalg.trace(covariance)))
        return np.array(scores).T

    def score(self, pulls, optima=None):
        each = self.each(pulls)
        if self.is_worst:
            return (each / optima).min(axis=-1)
        if self.problem.criterion == "D":
            shares = self.weights * self.counts
            return np.exp(np.log(each) @ shares / shares.sum())
        return 1 / (1 / each @ self.weights)

    def limits(self):
        """Return A and b with A·pulls ≤ b, and each arm's most pulls."""
        problem = self.problem
        sides = [(self.costs, self.size)]
        if problem.costs is None:
            sides.append((-self.costs, -self.size))
        for limit in problem.constraints:
            own = np.asarray(limit.coefficients, float)
            for sign, mean, total in (
                (1, limit.max, limit.at_most),
                (-1, limit.min, limit.at_least),
            ):
                sides += [] if mean is None else [(sign * (own - mean), 0)]
                sides += [] if total is None else [(sign * own, sign * total)]
        if problem.choices:
            owners = np.arange(self.count) // problem.choices
            sides += [(1.0 * (owners == subject), 1) for subject in range(problem.budget)]
        most = np.maximum((problem.max_pulls or 1e9) - self.existing, 0)
        return np.array([row for row, _ in sides]), np.array([end for _, end in sides]), most

    def allows(self, pulls):
        matrix, ends, most = self.limits()
        return (pulls @ matrix.T <= ends + 1e-7).all(axis=-1) & (pulls <= most + 1e-7).all(axis=-1)

    def slopes(self, pulls):
        """Return guess × arm: the slope of each log score in each arm's pulls."""
        slopes = []
        for grams, aim in zip(self.grams, self.aims, strict=True):
            solved = np.linalg.solve(np.tensordot(pulls + self.existing, grams, 1), aim)
            covariance = aim.T @ solved
            middle = np.eye(len(covariance)) / np.trace(covariance)
            if self.problem.criterion == "D":
                middle = np.linalg.inv(covariance) / len(covariance)
            slopes.append(np.tensordot(grams, solved @ middle @ solved.T))
        return np.array(slopes)

    def certificate(self, pulls, optima=None):
        """Return the equivalence theorem's bound on the efficiency, by a linear program.

        A score is concave, so no design passes its tangent; under `worst`, any guess's tangent.
        """
        each, slopes = self.each(pulls), self.slopes(pulls)
        if self.is_worst:
            tangents = slopes * (each / optima)[:, None] / self.score(pulls, optima)
        else:
            shares = self.weights * (self.counts if self.problem.criterion == "D" else 1 / each)
            tangents = (shares / shares.sum() @ slopes)[None]
        matrix, ends, most = self.limits()
        best = linprog(
            np.append(np.zeros(self.count), -1),
            np.block(
                [[matrix, np.zeros((len(ends), 1))], [-tangents, np.ones((len(tangents), 1))]]
            ),
            np.append(ends, tangents @ self.existing),
            bounds=[*((0, cap) for cap in most), (0, None)],
        )
        return -1 / best.fun

    def optima_if_needed(self):
        """Under `worst`, return each guess's best score, by one conic program each."""
        if not self.is_worst:
            return None
        import cvxpy as cp

        (matrix, ends, most), found = self.limits(), []
        for guess, (grams, aim) in enumerate(zip(self.grams, self.aims, strict=True)):
            pulls, size = cp.Variable(self.count, nonneg=True), len(aim)
            entries = grams.reshape(self.count, -1).T @ (pulls + self.existing) / self.size
            information = cp.reshape(entries, (size, size), order="C")
            rules = [matrix @ pulls <= ends, pulls <= np.minimum(most, 1e3)]
            if self.problem.criterion == "D":
                own = cp.Variable((aim.shape[1],) * 2, symmetric=True)
                goal = cp.Maximize(cp.log_det(own))
                rules.append(information - aim @ own @ aim.T >> 0)
            else:
                goal = cp.Minimize(cp.matrix_frac(aim, information))
            cp.Problem(goal, rules).solve(solver=cp.CLARABEL)
            found.append(self.each(pulls.value)[guess])
        return np.array(found)

    def pulls_of(self, result):
        """Return the pulls that an answer's weights stand for: as many as the limits allow."""
        shares = np.zeros(self.count)
        shares[result.support] = result.weights
        matrix, ends, most = self.limits()
        totals, used = matrix @ shares, shares > 0
        scales = [*(ends / np.maximum(totals, 1e-300))[ends > 0], *(most[used] / shares[used])]
        return shares * min(scales)

    def whole_pulls_of(self, result):
        pulls = np.zeros(self.count)
        pulls[result.support] = result.allocation.pulls
        return pulls

    def best_by_enumeration(self, optima=None):
        if self.problem.choices:
            picks = product(np.eye(self.problem.choices), repeat=self.problem.budget)
            designs = np.array(list(picks)).reshape(-1, self.count)
        else:
            designs = np.zeros((1, 0))
            for arm, cost in enumerate(self.costs):
                left = self.size - designs @ self.costs[:arm]
                counts = np.floor(left / cost + 1e-9).astype(int) + 1
                own = np.concatenate([np.arange(count) for count in counts])
                designs = np.column_stack([np.repeat(designs, counts, axis=0), own])
        return self.score(designs[self.allows(designs)], optima).max()
