"""The linear model on items with features, candidates, slots and history."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

import nextarm
from bandit.arms.offer import Candidates, Visit
from bandit.models import item_sums, merging
from tests.bandit import feeds, shipping
from tests.bandit.worlds import session

TASTES = np.array([[1.0, 0.0], [0.0, -1.0], [0.5, 0.5]])
REAL = {"type": "real"}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def true_means(vectors, contexts):
    return 10 + vectors[..., 0] + contexts[..., 1] + np.vecdot(vectors @ TASTES, contexts)


def history(rng, rows, items, by_slot=(0.0,)):
    vectors, arms = rng.normal(size=(items, 3)), rng.integers(items, size=rows)
    contexts, slots = rng.normal(size=(rows, 2)), rng.integers(len(by_slot), size=rows)
    rewards = true_means(vectors[arms], contexts) + np.array(by_slot)[slots] + rng.normal(size=rows)
    columns = {f"vector_{at}": own for at, own in enumerate(vectors[arms].T)}
    columns |= {f"context_{at}": own for at, own in enumerate(contexts.T)}
    return pd.DataFrame({"arm": arms.astype(str), "slot": slots + 1, "reward": rewards, **columns})


def new_feed(**fields):
    return nextarm.Session(
        **{"vector_size": 3, "context_size": 2, "reward": REAL, **fields}, seed=0
    )


def forecast(feed, candidates, context):
    model = feed._session.experiment.model
    model.prepare()
    visit = Visit(np.array(context, float), Candidates.of(candidates, 3))
    return model.predict(np.arange(len(candidates)), visit).means


def assert_knows_the_tastes(feed, rng, within=0.15):
    vectors = rng.normal(size=(6, 3))
    unseen = {f"new{at}": vector for at, vector in enumerate(vectors)}
    for context in rng.normal(size=(3, 2)):
        found = forecast(feed, unseen, context)
        assert found == pytest.approx(true_means(vectors, context), abs=within)


@pytest.mark.parametrize("is_pooled", [False, True])
def test_a_new_arm_starts_from_its_features_whatever_the_slots(is_pooled, rng, monkeypatch):
    monkeypatch.setattr(item_sums, "_MOST_CELLS", 100 if is_pooled else 10**6)
    # Pooled sums lose some of each item's information, and need more rows to be as precise.
    rows = 40_000 if is_pooled else 8000
    (feed := new_feed()).observe(history(rng, rows, 60, by_slot=(0, -2, -3)))
    assert (feed._session.experiment.model.sums.pooled is not None) == is_pooled
    assert_knows_the_tastes(feed, rng)


def test_with_much_data_the_model_is_least_squares_on_each_arm(rng):
    table = history(rng, 6000, 3)[["arm", "reward", "context_0", "context_1"]]
    feed = nextarm.Session(arms=["0", "1", "2"], context_size=2, reward=REAL)
    feed.observe(table)
    for arm in feed.report().arms:
        own = table[table.arm == arm.arm]
        rows = np.column_stack([np.ones(len(own)), own.context_0, own.context_1])
        assert arm.theta == pytest.approx(np.linalg.lstsq(rows, own.reward)[0], abs=0.01)


def test_a_table_teaches_what_its_rows_do_one_by_one(rng):
    table, (whole, singly) = history(rng, 300, 12, by_slot=(0, -1)), (new_feed(), new_feed())
    whole.observe(table)
    singly.observe(
        [
            {"arm": arm, "slot": slot, "reward": reward, "vector": rest[:3], "context": rest[3:]}
            for arm, slot, reward, *rest in table.itertuples(index=False)
        ]
    )
    one, other = ({a.arm: a.predicted for a in each.report().arms} for each in (whole, singly))
    assert len(one) == 12 and one == pytest.approx(other, abs=1e-6)


def test_old_candidates_are_merged_and_still_teach(rng, monkeypatch):
    monkeypatch.setattr(merging, "MOST_NAMES", 30)
    monkeypatch.setattr(merging, "_SPARE_ROWS", 40)
    (feed := new_feed()).observe(history(rng, 9000, 300))
    assert len(feed._session.experiment.model.sums) < 80
    assert_knows_the_tastes(feed, rng, within=0.25)


def test_a_name_keeps_its_own_level_when_its_vector_changes(rng):
    table = history(rng, 3000, 20)
    table.loc[table.arm == "7", "reward"] += 3
    (feed := new_feed()).observe(table)
    moved = [0.3, 0.2, 0.1]
    for _ in range(2):
        known, stranger = forecast(feed, {"7": moved, "stranger": moved}, [0, 0])
        assert known - stranger == pytest.approx(3, abs=0.6)
        feed.observe(arm="7", vector=moved, context=[0, 0], reward=13.3)


def test_names_that_find_no_room_are_served_and_summed_as_other(monkeypatch):
    monkeypatch.setattr("bandit.spec.SessionSpec.most_candidates", 3)
    feed = nextarm.Session(vector_size=1, sticky=False)
    for number in range(5):
        assert feed.next(candidates={f"n{number}": [1]}, unit="u").arm == f"n{number}"
    assert feed.observe(unit="u", arm="n3", reward=1).results[0].status == "accepted"
    found = {arm.arm: (arm.pulls, arm.received) for arm in feed.report().arms}
    assert found == {"(other)": (2, 1), "n0": (1, 0), "n1": (1, 0), "n2": (1, 0)}


def test_an_arm_is_not_marked_down_for_its_slot():
    """In the history the best arm was mostly shown last, so that its raw rate is the lower."""
    feed = nextarm.Session(arms=["best", "other"], policy={"type": "soft_ucb"}, seed=0)
    cells = [("best", 1, 1000, 300), ("best", 2, 9000, 900)]
    cells += [("other", 1, 9000, 2160), ("other", 2, 1000, 50)]
    feed.observe([dict(zip(("arm", "slot", "count", "sum"), cell, strict=True)) for cell in cells])
    best, other = (report := feed.report()).arms
    assert best.mean < other.mean and report.leader == "best"
    assert [best.predicted, other.predicted] == pytest.approx([0.3, 0.24], abs=0.01)
    assert [(d.arm, d.slot) for d in feed.batch(slots=2).decisions] == [("best", 1), ("other", 2)]


def test_three_slots_come_close_to_the_best_slate():
    shares = feeds.share_of_best_slate(0, 10, 700, rates=np.linspace(0.05, 0.6, 10))
    assert shares[-200:].mean() > 0.9


@pytest.mark.slow
def test_the_default_earns_what_linucb_does_on_the_digits():
    images, labels = load_digits(return_X_y=True)
    rows, earned = np.random.default_rng(0).integers(len(labels), size=900), {}
    for policy in (None, "linucb"):
        running = session(10, policy and {"type": policy}, context_size=64)
        experiment, earned[policy] = running.experiment, 0
        for row in rows:
            (choice,) = experiment.choose(running.rng, context=images[row])
            experiment.count([(choice, reward := float(choice.arm == labels[row]))])
            earned[policy] += reward
    assert earned[None] > max(0.95 * earned["linucb"], 0.5 * len(rows))


@pytest.mark.parametrize("policy", ["soft_ucb", "lints", "linucb", "epsilon_greedy"])
@pytest.mark.parametrize("visitors", [None, {"country": "fr"}])
def test_history_steers_a_session_with_attributes(policy, visitors):
    body = {"attributes": {"country": "category"}, "policy": {"type": policy}, "seed": 0}
    feed = nextarm.Session(arms=["a", "b"], **body)
    totals = (("a", 50), ("b", 150))
    feed.observe([{"arm": a, "count": 1000, "sum": s, "attributes": visitors} for a, s in totals])
    served = feed.batch(count=200, attributes={"country": "fr"}).decisions
    assert sum(each.arm == "b" for each in served) > 170


def test_vectors_with_attributes_personalise_despite_drift_and_delay(rng):
    running = session([[1, 0], [0, 1]], attributes={"likes": "category"})
    waiting, right = [], []
    for step in range(200):
        likes = int(rng.integers(2))
        asked = running.ask_cohorts(10, traits={"likes": str(likes)})
        rates = np.where(np.arange(2) == likes, 0.3, 0.1) * (1 + step / 200)
        waiting.append(shipping.coins(rng, asked, rates))
        if len(waiting) > 10:
            running.tell_cohorts(waiting.pop(0))
        right.append(sum(size for choice, size in asked if choice.arm == likes) / 10)
    assert np.mean(right[100:]) > 0.95


def test_a_burst_of_requests_does_not_all_go_to_one_new_arm():
    feed = nextarm.Session(arms=["a", "b"], context_size=1, seed=0)
    totals = (("a", 300), ("b", 100))
    feed.observe([{"arm": a, "count": 1000, "sum": s, "context": [0]} for a, s in totals])
    feed.add_arm("c")
    served = [feed.next(context=[0]).arm for _ in range(2000)]
    assert served[0] == "c" and served[-200:].count("a") > 30


@pytest.mark.parametrize(("arms", "vector", "context"), [(201, 0, 32), (10_000, 128, 128)])
def test_large_sessions_serve_and_learn(arms, vector, context, rng):
    given = rng.normal(size=(arms, vector)).round(2) if vector else arms
    running = session(given, context_size=context)
    experiment = running.experiment
    for _ in range(3):
        choices = experiment.choose(rng, 20, rng.normal(size=context))
        experiment.count([(choice, float(choice.arm % 2)) for choice in choices])
    assert experiment.model.fit.count == 40
    assert experiment.model.sums.sums.size < 10**6


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({}, "candidates is required"),
        ({"candidates": {}}, "at least one arm"),
        ({"candidates": {"a": [1, 2]}}, "'a' has 2 numbers, but this session's vector_size is 1"),
        ({"candidates": {"a": [1e16]}}, "candidates"),
        ({"candidates": {"a": [1]}, "eligible": ["a"]}, "eligible cannot be used"),
        ({"candidates": {"a": [1]}, "slots": 2}, "each of the 2 .* offers 1;"),
        ({"candidates": {"a": [1]}, "unit": "u"}, '"sticky": false'),
        ({"candidates": {"a": [1]}, "count": 2}, "either count or requests"),
    ],
)
def test_refused_requests_make_no_decision(fields, cause):
    feed = nextarm.Session(vector_size=1)
    with pytest.raises(nextarm.InvalidProblem, match=cause):
        feed.batch(**{"slots": 1, **fields})
    assert feed.report().decisions == 0


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("arm,reward,context_0\na,1,0\nz,0,1\n", "row 3.*'z' is not an arm"),
        ("arm,reward,context_0\na,1,0\nb,7,1\n", "row 3.*7 is not possible"),
        ("arm,reward\na,1\nb,0\n", "context: this session needs 1 col"),
        ("arm,clicked,context_0\na,1,0\n", "set response"),
        ("arm,reward,views,context_0\na,1,90,0\n", "'views' may say how many pulls"),
        ("arm,count,sum,context_0\na,5,1,0\nb,5,6,0\n", "row 3"),
    ],
)
def test_a_refused_table_teaches_nothing(table, cause):
    feed = nextarm.Session(arms=["a", "b"], context_size=1)
    with pytest.raises(nextarm.InvalidProblem, match=cause):
        feed.observe(table)
    assert [arm.observed for arm in feed.report().arms] == [0, 0]


def test_rewards_that_are_simulated_from_the_sessions_own_seed_are_fair():
    feed = nextarm.Session(arms=["a", "b"], policy={"type": "uniform"}, seed=0)
    for chance in np.random.default_rng(0).random(300).tolist():
        feed.observe(decision=feed.next().decision, reward=chance < 0.5)
    assert [arm.mean for arm in feed.report().arms] == pytest.approx([0.5, 0.5], abs=0.15)


def test_a_session_that_was_dumped_goes_on_alike(rng):
    now = [1e9]
    feed = new_feed(sticky=False, reward=REAL | {"window": 60, "default": 0}, clock=lambda: now[0])
    feed.observe(history(rng, 200, 8), id="once")
    ask = {"candidates": dict(zip("0123", rng.normal(size=(4, 3)), strict=True)), "slots": 2}
    first, _ = feed.batch(**ask, context=np.ones(2), unit="u").decisions
    twin = nextarm.Session.loads(feed.dumps(), clock=lambda: now[0])
    found = []
    for each in (feed, twin):
        now[0] = 1e9
        assert each.observe(history(rng, 9, 8), id="once").results[0].status == "conflict"
        assert each.observe(unit="u", arm=first.arm, reward=12.5).results[0].counted
        assert each.report().pending == 1
        now[0] += 61
        assert each.report().pending == 0
        later = each.batch(**ask, context=[0, 1]).decisions
        found.append(([(d.arm, d.probability) for d in later], each.report().arms))
    assert found[0] == found[1]
    with pytest.raises(nextarm.InvalidProblem, match="not the bytes"):
        nextarm.Session.loads(feed.dumps()[:-9])


def test_a_session_in_process_lets_old_decisions_go(monkeypatch):
    monkeypatch.setattr("bandit.in_process.KEPT_DECISIONS", 5)
    feed, made = nextarm.Session(arms=["a", "b"]), []
    first = feed.next(unit="regular")
    feed.observe(unit="regular", reward=0)
    for _ in range(30):
        made.append(feed.next().decision)
        feed.observe(decision=made[-1], reward=1)
    again = feed.observe([{"decision": each, "reward": 1} for each in (made[0], made[-5])])
    assert [each.status for each in again.results] == ["unknown", "duplicate"]
    assert feed.next(unit="regular") == first
