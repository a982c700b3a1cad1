"""Turn real data sets into streams of bandit requests, and wrap each bandit that is played on them.

`benchmarks.linear` imports this module; it is not run by itself.
"""

from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from sklearn.datasets import load_digits, load_wine
from statsmodels.datasets import anes96

STEPS = 6000
_OFFERED, _LIVE = 20, 60


class Step(NamedTuple):
    context: list[float]
    rewards: dict[str, float]  # of the arms on offer


class Stream(NamedTuple):
    arms: dict[str, list[float]]  # the vectors are empty where arms are only names
    steps: list[Step]
    has_churn: bool = False


def movielens(folder: Path, seed: int, has_churn: bool = False) -> Stream:
    """Return a stream whose steps offer a random user up to 20 films that they responded to.

    With churn, 60 films are live at a time, and a new one replaces the oldest at a steady pace.
    """
    items, users, responses = (
        pl.read_csv(folder / f"movielens_{name}.csv.gz") for name in ("items", "users", "responses")
    )
    arms = {str(name): list(map(float, genres)) for name, *genres in items.rows()}
    contexts = {user: list(map(float, features)) for user, *features in users.rows()}
    answers: dict[int, dict[str, float]] = {}
    for user, item, response in responses.rows():
        answers.setdefault(user, {})[str(item)] = float(response)
    rng, people, steps = np.random.default_rng(seed), sorted(answers), []
    order = rng.permutation(list(arms)).tolist()
    while len(steps) < STEPS:
        first = len(steps) * (len(order) - _LIVE + 1) // STEPS
        live, user = set(order[first : first + _LIVE] if has_churn else order), rng.choice(people)
        films = rng.permutation([film for film in answers[user] if film in live]).tolist()
        if len(films) > 1:
            steps.append(Step(contexts[user], {f: answers[user][f] for f in films[:_OFFERED]}))
    return Stream(arms, steps, has_churn)


def labelled(features: np.ndarray, labels: np.ndarray, seed: int) -> Stream:
    """Turn a classification data set into a stream whose arms are labels. The right one pays 1."""
    names = [str(label) for label in np.unique(labels)]
    rows = np.random.default_rng(seed).integers(len(labels), size=STEPS)
    steps = [
        Step(features[row].tolist(), {name: float(name == str(labels[row])) for name in names})
        for row in rows
    ]
    return Stream({name: [] for name in names}, steps)


def _standardised(features: np.ndarray) -> np.ndarray:
    return (features - features.mean(axis=0)) / features.std(axis=0)


def letter(folder: Path, seed: int) -> Stream:
    table = pl.read_csv(folder / "letter.csv.gz")
    return labelled(_standardised(table.drop("label").to_numpy()), table["label"].to_numpy(), seed)


def digits(folder: Path, seed: int) -> Stream:
    images, labels = load_digits(return_X_y=True)
    return labelled(images / 16, labels, seed)


def voters(folder: Path, seed: int) -> Stream:
    """Return a stream of voters in the American National Election Study of 1996.

    The label is party identification, on a scale of seven steps.
    """
    table = anes96.load_pandas().data
    features = _standardised(table.drop(columns=["PID", "popul"]).to_numpy())
    return labelled(features, table["PID"].to_numpy().astype(int), seed)


def wine(folder: Path, seed: int) -> Stream:
    """Return a stream that asks for a wine's cultivar, given its chemistry. No tuning used it."""
    features, labels = load_wine(return_X_y=True)
    return labelled(_standardised(features), labels, seed)


STREAMS = {
    "MovieLens": movielens,
    "with churn": lambda folder, seed: movielens(folder, seed, has_churn=True),
    "letter": letter,
    "digits": digits,
    "voters": voters,
    "wine": wine,
}


class Nextarm:
    def __init__(self, stream: Stream, seed: int, policy: dict | None = None) -> None:
        from nextarm import Session

        self._arms, size = stream.arms, len(next(iter(stream.arms.values())))
        self._has_churn, arms = stream.has_churn, {"arms": self._arms if size else [*self._arms]}
        self._session = Session(
            **({"vector_size": size} if stream.has_churn else arms),
            context_size=len(stream.steps[0].context),
            policy=policy or {},
            seed=seed,
        )

    def choose(self, context: list[float], offered: list[str]) -> tuple[str, object]:
        if self._has_churn:
            candidates = {name: self._arms[name] for name in offered}
            made = self._session.next(context=context, candidates=candidates)
        else:
            made = self._session.next(context=context, eligible=offered)
        return made.arm, made.decision

    def learn(self, decision: object, reward: float) -> None:
        self._session.observe(decision=decision, reward=reward)


class VowpalWabbit:
    """Vowpal Wabbit with `--cb_explore_adf -q UA`.

    An arm's features are its name and its vector. Zeros are not sent.
    """

    def __init__(self, stream: Stream, seed: int, options: str = "") -> None:
        from vowpalwabbit import Workspace

        self._model = Workspace(f"--cb_explore_adf -q UA --quiet {options}")
        self._arms = {name: f"|A id={name} {self._text(v)}" for name, v in stream.arms.items()}
        self._rng = np.random.default_rng(seed)

    @staticmethod
    def _text(numbers: list[float]) -> str:
        return " ".join([f"f{at}:{value:g}" for at, value in enumerate(numbers) if value])

    def choose(self, context: list[float], offered: list[str]) -> tuple[str, object]:
        lines = [f"shared |U {self._text(context)}", *[self._arms[name] for name in offered]]
        chances, left = self._model.predict(lines), self._rng.random()
        place = 0
        while (left := left - chances[place]) > 0 and place < len(offered) - 1:
            place += 1
        return offered[place], (lines, place, chances[place])

    def learn(self, decision: tuple, reward: float) -> None:
        lines, place, chance = decision
        lines[place + 1] = f"0:{-reward}:{chance} {lines[place + 1]}"
        self._model.learn(lines)


class MabwiserLinUcb:
    """MABWiser's LinUCB at its defaults.

    This asks each offered arm's own model, since `predict` cannot be limited to some of the arms.
    """

    def __init__(self, stream: Stream, seed: int) -> None:
        from mabwiser.mab import MAB, LearningPolicy

        bandit = MAB(list(stream.arms), LearningPolicy.LinUCB(), seed=seed)
        bandit.fit([], [], np.zeros((0, len(stream.steps[0].context))))
        self._models = bandit._imp.arm_to_model

    def choose(self, context: list[float], offered: list[str]) -> tuple[str, object]:
        contexts = np.array([context])
        arm = max(offered, key=lambda name: self._models[name].predict(contexts).item())
        return arm, (arm, contexts)

    def learn(self, decision: tuple, reward: float) -> None:
        arm, contexts = decision
        self._models[arm].fit(contexts, np.array([reward]))


def play(bandit, stream: Stream, delay: int = 0) -> Iterator[float]:
    """Yield each step's reward. The bandit is told of it `delay` steps later."""
    waiting = deque()
    for context, rewards in stream.steps:
        arm, decision = bandit.choose(context, list(rewards))
        waiting.append((decision, rewards[arm]))
        if len(waiting) > delay:
            bandit.learn(*waiting.popleft())
        yield rewards[arm]
