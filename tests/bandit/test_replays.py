"""What other policies would have earned on a log."""

import numpy as np
import polars as pl
import pytest

import nextarm
from tests.bandit import feeds


@pytest.fixture(scope="module")
def log():
    return feeds.adaptive_log(0, "lints")[0]


def even_log(rewards_of, rows=3000, **columns):
    rng = np.random.default_rng(0)
    arms, kinds = rng.integers(2, size=(2, rows))
    own = {"arm": np.array(["a", "b"])[arms], "x": kinds, "probability": 0.5}
    return pl.DataFrame({**own, "reward": rewards_of(rng, arms, kinds), **columns})


def test_the_estimators_follow_their_formulas(log):
    answer = nextarm.replay(log, policies=feeds.TARGETS, context=["x"])
    rewards, logged = log["reward"].to_numpy(), log["probability"].to_numpy()
    targets = [log["arm"] == "arm0", log["arm"] == "arm1", 1 / 3, log["rival"]]
    assert answer.logged == pytest.approx(rewards.mean())
    for found, target in zip(answer.results, targets, strict=True):
        weights = np.asarray(target) / logged
        assert found.estimators.ips == pytest.approx(np.mean(weights * rewards), abs=1e-12)
        assert found.estimate == pytest.approx(weights @ rewards / weights.sum(), abs=1e-12)
        assert found.effective_size == pytest.approx(weights.sum() ** 2 / (weights @ weights))


def test_the_doubly_robust_estimate_survives_wrong_probabilities():
    table = even_log(lambda rng, arms, kinds: 5.0 + arms * kinds + rng.normal(size=len(arms)) / 10)
    table = table.with_columns(probability=0.2 + 0.6 * pl.col("x"))
    (found,) = nextarm.replay(table, policies=["arm=b"], context=["x"]).results
    assert found.estimators.doubly_robust == pytest.approx(5.5, abs=0.03)
    assert found.estimators.snips < 5.3 and "check those" in found.note


@pytest.mark.parametrize("traffic", feeds.TRAFFIC)
def test_intervals_hold_on_adaptive_logs(traffic):
    verdicts = []
    for seed in range(15):
        log, truths = feeds.adaptive_log(
            seed, "epsilon_greedy", **feeds.TRAFFIC[traffic], batches=40
        )
        results = nextarm.replay(log, policies=feeds.TARGETS, context=["x"]).results
        verdicts += feeds.misses(results, truths)
    assert len(verdicts) > 50 and np.mean(verdicts) <= 0.07


def test_a_policy_learns_along_the_log():
    table = even_log(lambda rng, arms, kinds: rng.random(len(arms)) < 0.1 + 0.5 * (arms == kinds))
    policies = ["soft_ucb", "thompson"]
    personal, plain = nextarm.replay(table, policies=policies, context=["x"]).results
    assert personal.lower < 0.6 and personal.estimate > 0.55 and plain.lower < 0.35 < plain.upper
    (least,) = nextarm.replay(table, policies=policies[:1], context=["x"], goal="min").results
    assert least.estimate < 0.15


def test_a_policy_is_judged_on_a_row_before_it_learns_from_it():
    """With 40 features of noise, a policy that had seen the rewards would seem to earn far more."""
    noise = np.random.default_rng(1).normal(size=(40, 300))
    columns = {f"context_{at}": own for at, own in enumerate(noise)}
    table = even_log(lambda rng, arms, _: rng.normal(size=len(arms)), 300, **columns)
    (found,) = nextarm.replay(table, policies=["soft_ucb"]).results
    assert found.lower < 0 < found.upper


def test_arms_that_had_no_chance_are_bounded_and_not_guessed():
    table = even_log(lambda rng, arms, _: rng.random(len(arms)) < 0.2)
    is_alone = pl.col("x") == 1
    table = table.with_columns(
        arm=pl.when(is_alone).then(pl.lit("a")).otherwise("arm"),
        probability=pl.when(is_alone).then(1.0).otherwise(0.5),
    )
    (found,) = nextarm.replay(table).results
    assert found.unsupported == pytest.approx(0.25, abs=0.02) and "no chance" in found.note
    assert found.lower < 0.75 * 0.2 and found.upper > 0.75 * 0.2 + 0.25
    offers = pl.when(is_alone).then(pl.lit("a")).otherwise(pl.lit("a|b"))
    (found,) = nextarm.replay(table.with_columns(eligible=offers)).results
    assert (found.unsupported, found.note, found.effective_size) == (0, None, len(table))


def test_too_few_rows_give_no_estimate(log):
    (found,) = nextarm.replay(log.head(40), policies=[{"arm": "arm1"}]).results
    assert (found.estimate, found.lower) == (None, None) and "effective size" in found.note


@pytest.mark.parametrize(
    ("table", "fields", "cause"),
    [
        ("arm,reward\na,1\n", {}, "set probability"),
        ("arm,reward,probability\na,1,0.5\nb,0,0\n", {}, "row 3.*no chance"),
        ("arm,reward,probability\na,1,50\n", {}, "from 0 to 1"),
        ("arm,reward,probability,eligible\na,1,0.5,b|c\n", {}, "the row's own arm"),
        ("arm,reward,probability\na,1,0.5\n", {"policies": ["arm=z"]}, "no arm 'z'"),
        ("arm,reward,probability\na,1,0.5\n", {"policies": ["best"]}, "must be one of"),
        ("arm,reward,probability\na,1,0.5\n", {"policies": ["lints"]}, r"policies\[0]"),
        ("arm,reward,probability\na,1,0.5\n", {"context": ["reward"]}, "already the column"),
    ],
)
def test_refusals_name_their_cause(table, fields, cause):
    with pytest.raises(nextarm.InvalidProblem, match=cause):
        nextarm.replay(table, **fields)
