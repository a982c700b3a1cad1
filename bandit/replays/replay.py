"""Off-policy evaluation: runs each policy over a log, and importance-weights the logged rewards."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from bandit.arms.attributes import Attributes, Kind
from bandit.arms.choice import Propensities
from bandit.arms.offer import split_by_group
from bandit.errors import InvalidInput
from bandit.experiment import Experiment
from bandit.fields import LARGEST_VALUE
from bandit.log_fields import as_field, rewards_of
from bandit.policies.base import PolicyOptions
from bandit.policies.soft_ucb import SoftUcbOptions
from bandit.policies.uniform import UniformOptions
from bandit.replays.estimators import FEWEST_EFFECTIVE, ValueEstimate, WeightedRows, estimate_value
from bandit.replays.spec import FixedArm, LoggedPolicy, PolicyValue, Replay, ReplaySpec
from bandit.report.phrases import percent
from bandit.rewards.totals import Totals
from bandit.session.history import as_history, attribute_features
from bandit.spec import LONGEST_VECTOR, MOST_CONTEXT_CELLS, LoggedSessionSpec
from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Floats, Ints, distinct_rows
from solvers.quoting import quoted
from solvers.tables.logs import CodedColumn, LogColumns, read_log
from solvers.validation import validated

# A policy learns after each block of rows, which is this part of those so far.
_GROWTH, _LONGEST_BLOCK = 0.02, 10_000
_BLOCKS_IN_HALF_LIFE = 10
_MOST_CATEGORIES = 30  # of each column
_FOLDS = 2

Targets = PolicyOptions | FixedArm | LoggedPolicy


def replay(log: object = None, /, **fields: Any) -> Replay:
    """Estimate what other policies would have earned on logged traffic (off-policy evaluation).

    >>> result = replay(frame, policies=[{"type": "soft_ucb"}, {"arm": "b"}], context=["age"])
    >>> print(result.results[0].estimate, result.logged)

    `log` is a pandas or Polars frame, or CSV text, with a row for each decision: the arm that was
    served, the probability that it had, and the reward. The main keywords are:

    - `policies`: the policies to try. Each is a session's policy, which learns along the log, or
      `{"arm": NAME}` to serve one arm to everyone. The default is an even split.
    - `arm`, `probability`, `response`: the headings of those three columns, if they are not
      "arm", "probability" and "reward".
    - `context`: the columns that describe the visitor, for policies that personalise.

    Returns a `Replay`, with the log's own mean reward in `logged`, and each policy's `estimate`,
    `lower` and `upper` in `results`. An estimate is None where the log says too little about the
    policy. Bad input raises `InvalidProblem`.
    """
    given = {name: as_field(value) for name, value in fields.items()}
    given |= {} if log is None else {"table": as_field(log)}
    try:
        return replay_log(validated(ReplaySpec.model_validate, given))
    except InvalidInput as error:
        raise InvalidProblem(str(error)) from None


def replay_log(spec: ReplaySpec) -> Replay:
    """Estimate each policy's mean reward on the log in a validated request."""
    log = _Log(spec)
    # All are made first, so that a policy that does not fit is refused before any long work.
    learners = [log.learner(policy, at) for at, policy in enumerate(spec.policies)]
    results = [
        _value(policy, estimate_value(log.rewards, log.weighted(policy, learner), spec.alpha))
        for policy, learner in zip(spec.policies, learners, strict=True)
    ]
    mean, read_as = float(log.rewards.mean()), log.table.read_as
    return Replay(
        logged=mean, rows=len(log.rows), results=results, notes=log.notes, read_as=read_as
    )


class _Log:
    """A log's rows that have a reward, with the visitors' features as a policy sees them."""

    def __init__(self, spec: ReplaySpec) -> None:
        columns = LogColumns(
            *(spec.arm, spec.response, spec.context, spec.vector, spec.slot, spec.ignore or ()),
            is_replay=True,
            probability=spec.probability,
            eligible=spec.eligible,
            categories=spec.categories or (),
            chances=[each.column for each in spec.policies if isinstance(each, LoggedPolicy)],
        )
        self._spec, self.table = spec, (table := read_log(spec.tables(), columns))
        rewards, self.notes = rewards_of(table, spec.missing)
        if (is_huge := np.abs(rewards) > LARGEST_VALUE).any():
            raise table.refuse(int(is_huge.argmax()), "response", "the number is too large")
        self.rows = np.flatnonzero(~np.isnan(rewards))
        self.rewards, self._arms = rewards[self.rows], table.arms[self.rows]
        self._chances = table.numbers["probability"][self.rows]
        self._all_arms, self._features = np.arange(len(table.names)), self._visitors()
        self._vectors = self._arms_vectors()
        if table.slots.max() > 1:
            self.notes.append(
                "Each slot is judged on its own, among the arms that it could have had."
            )

    def _visitors(self) -> Floats:
        """Return the visitors' feature matrix, with one-hot categories and missing-value flags."""
        kinds: dict[str, Kind] = {}
        whole = [np.zeros((len(self.rows), 0))]
        for name, values in self.table.attributes.items():
            if isinstance(values, CodedColumn):
                kinds[name] = "category"
            elif (lacks := np.isnan(own := values[self.rows])).any() and not lacks.all():
                whole.append(np.column_stack([np.where(lacks, np.nanmean(own), own), lacks]))
            else:
                whole.append(np.nan_to_num(own)[:, None])
        if (room := LONGEST_VECTOR - sum(each.shape[1] for each in whole)) < 0:
            raise InvalidInput(f"context: it may make {LONGEST_VECTOR} numbers in all.")
        attributes = Attributes(kinds, _MOST_CATEGORIES)
        return np.hstack([*whole, attribute_features(attributes, self.table, self.rows, room)])

    def _arms_vectors(self) -> Floats:
        """Return each arm's last logged feature vector, or the mean one if it was never served."""
        logged = self.table.vectors[self.rows]
        if logged.shape[1] > LONGEST_VECTOR:
            raise InvalidInput(f"vector: it may have {LONGEST_VECTOR} columns.")
        vectors = np.tile(logged.mean(axis=0), (len(self._all_arms), 1))
        arms, lasts = np.unique(self._arms[::-1], return_index=True)
        vectors[arms] = logged[::-1][lasts]
        if (vectors[self._arms] != logged).any():
            self.notes.append("Some arms' vectors change, and the policies are given the last.")
        return np.asarray(np.nan_to_num(vectors))

    def _experiment(self, policy: PolicyOptions) -> Experiment:
        names, size = self.table.names, self._features.shape[1] if policy.takes_context else 0
        vectors = self._vectors if policy.takes_vectors else self._vectors[:, :0]
        if not vectors.size and len(names) * (size + 1) ** 2 > MOST_CONTEXT_CELLS:
            vectors = np.ones((len(names), 1))  # too many for slopes of their own
        is_binary = bool(np.isin(self.rewards, (0, 1)).all())
        reward: dict[str, Any] = {
            "type": "binary" if is_binary else "real",
            "goal": self._spec.goal,
        }
        body = {
            "arms": dict(zip(names, vectors.tolist(), strict=True)) if vectors.size else names,
            "policy": policy.model_dump(),
            "context_size": size or None,
            "reward": reward,
        }
        return Experiment(validated(LoggedSessionSpec.model_validate, body))

    def learner(self, policy: Targets, place: int) -> Experiment | None:
        """Return a new `Experiment` that runs the policy, or None if the policy does not learn."""
        if isinstance(policy, FixedArm) and policy.arm not in self.table.names:
            raise InvalidInput(f"policies[{place}].arm: the log has no arm {quoted(policy.arm)}.")
        if not isinstance(policy, PolicyOptions):
            return None
        try:
            experiment = self._experiment(policy)
        except InvalidProblem as error:
            raise InvalidInput(f"policies[{place}]: {error}") from None
        if self.table.offers and not experiment.policy.takes_eligible:
            raise InvalidInput(f"policies[{place}]: {policy.type} cannot keep to eligible arms.")
        return experiment

    def _teach(self, experiment: Experiment, places: Ints) -> None:
        features = self._features[places, : experiment.spec.context_size or 0]
        totals = Totals.of_each(self.rewards[places])
        experiment.add_history(
            as_history(experiment, self.table, self.rows[places], features, totals)
        )

    @cached_property
    def _predictions(self) -> tuple[Floats, Floats, Floats]:
        """The cross-fitted linear reward models that the doubly robust estimate uses.

        The arrays are the slopes and the intercepts, by fold and arm, and each row's effect of its
        ranked position. Each fold's model is fitted to the rows of the other fold.
        """
        places, size = np.arange(len(self.rows)), self._features.shape[1]
        thetas, levels = np.zeros((_FOLDS, len(self._all_arms), 1 + size)), np.zeros(len(places))
        for fold in range(_FOLDS):
            experiment, others = self._experiment(SoftUcbOptions()), places[places % _FOLDS != fold]
            for start in range(0, len(others), 10 * _LONGEST_BLOCK):
                self._teach(experiment, others[start : start + 10 * _LONGEST_BLOCK])
            thetas[fold], by_slot = experiment.policy.model.coefficients()
            slots = self.table.slots[self.rows[fold::_FOLDS]]
            levels[fold::_FOLDS] = by_slot[np.clip(slots - 1, 0, len(by_slot) - 1)]
        return thetas[..., 1:], thetas[..., 0], levels

    def _predicted(self, places: Ints, arms: Ints, shares: Floats) -> Floats:
        """Return each of these rows' predicted reward if `arms` were served with these `shares`."""
        (slopes, levels, own), folds = self._predictions, places % _FOLDS
        varying = np.vecdot((shares @ slopes[:, arms])[folds], self._features[places])
        return np.asarray(own[places] + (levels[:, arms] @ shares)[folds] + varying)

    @cached_property
    def _fitted(self) -> Floats:
        (slopes, levels, own), fitted = self._predictions, np.empty(len(self.rows))
        for places in self._blocks(None):
            cells = places % _FOLDS, self._arms[places]
            fitted[places] = levels[cells] + np.vecdot(slopes[cells], self._features[places])
        return fitted + own

    def weighted(self, policy: Targets, learner: Experiment | None) -> WeightedRows:
        """Run a policy along the log, and return each row's importance weight and predictions."""
        is_certain = self._chances >= 1
        if isinstance(policy, LoggedPolicy):
            # Its other probabilities are unknown, so the model can only speak of the visitor.
            own, usual = self.table.chances[policy.column][self.rows], np.empty(len(self.rows))
            served = np.bincount(self._arms, own / self._chances + 1e-300, len(self._all_arms))
            for places in self._blocks(None):
                usual[places] = self._predicted(places, self._all_arms, served / served.sum())
            return WeightedRows(own / self._chances, (1 - own) * is_certain, usual, usual)
        own, unsupported, predicted = np.zeros((3, len(self.rows)))
        had_chance = self.table.had_chance
        for places, offered, (arms, shares) in self._splits(policy, learner):
            logged = self._arms[places]
            found = np.minimum(arms.searchsorted(logged), len(arms) - 1)
            own[places] = shares[found] * (arms[found] == logged)
            predicted[places] = self._predicted(places, arms, shares)
            if isinstance(policy, FixedArm) and arms[0] not in offered:
                unsupported[places] = 1
            elif (known := arms < had_chance.shape[1]).any():
                unsupported[places] = ~had_chance[self.rows[places]][:, arms[known]] @ shares[known]
        unsupported = np.where(is_certain, 1 - own, unsupported)
        return WeightedRows(own / self._chances, unsupported, predicted, self._fitted)

    def _splits(
        self, policy: PolicyOptions | FixedArm, learner: Experiment | None
    ) -> Iterator[tuple[Ints, Ints, tuple[Ints, Floats]]]:
        """Run a policy over the log, and yield its arm probabilities for each group of like rows.

        Each item is (rows, eligible arms, (arms, probabilities)). A policy that learns is given the
        logged rewards after each block of rows.
        """
        rng, table = np.random.default_rng(self._spec.seed), self.table
        learns = learner is not None and not isinstance(policy, UniformOptions)
        size = learner.spec.context_size or 0 if learner else 0
        fixed = np.array([table.names.index(policy.arm)]) if isinstance(policy, FixedArm) else None
        for block in self._blocks(learner if learns else None):
            offers = table.offer_of[self.rows[block]]
            firsts, groups = distinct_rows(np.column_stack([offers, self._features[block, :size]]))
            members = split_by_group(block, groups)
            for offer, places in zip(offers[firsts].tolist(), members, strict=True):
                offered = self._all_arms if offer < 0 else table.offers[offer]
                if learner is None:
                    assert fixed is not None
                    yield places, offered, (fixed, np.ones(1))
                    continue
                allowed = learner.arms.live if len(offered) == len(self._all_arms) else offered
                source = learner.draw_for(rng, allowed, self._features[places[0], :size]).source
                split = (
                    source if isinstance(source, Propensities) else Propensities.of_served(source)
                )
                yield places, offered, (split.arms, split.shares)
            if learner and learns:
                self._teach(learner, block)

    def _blocks(self, learner: Experiment | None) -> Iterator[Ints]:
        fading = learner and learner.reward.fading
        longest = (
            min(fading.half_life / _BLOCKS_IN_HALF_LIFE, _LONGEST_BLOCK)
            if fading
            else _LONGEST_BLOCK
        )
        start = 0
        while start < len(self.rows):
            size = max(int(min(_GROWTH * start, longest)), 1) if learner else _LONGEST_BLOCK
            yield np.arange(start, start := min(start + size, len(self.rows)))


def _value(policy: Targets, found: ValueEstimate) -> PolicyValue:
    notes, (lower, upper) = [], found.interval or (None, None)
    has_estimate = found.interval is not None and found.unsupported <= 0.5
    if found.unsupported > 5e-4:
        notes.append(
            f"{percent(found.unsupported)} of its traffic goes to arms that the log gave no chance"
            + (", and the bounds allow for any reward there." if found.interval else ".")
        )
    if found.interval is None:
        notes.append(
            f"It agrees with too few of the log's rows: the effective size is "
            f"{int(found.effective_size)}, and an estimate needs {FEWEST_EFFECTIVE}."
        )
    if found.has_excess:
        notes.append("The arms came up more often than the logged probabilities say: check those.")
    return PolicyValue(
        policy=policy.model_dump(mode="json", include={"type", *policy.model_fields_set}),
        estimate=found.estimators.snips if has_estimate else None,
        lower=lower,
        upper=upper,
        effective_size=found.effective_size,
        unsupported=found.unsupported,
        estimators=found.estimators,
        note=" ".join(notes) or None,
    )
