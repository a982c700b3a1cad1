"""Upgrading the two linear models of formats 1 and 2 to the single `LinearModel`.

One was for visitors' contexts, and the other for arms that are vectors.
"""

import numpy as np

from bandit.arms.offer import Setting
from bandit.experiment import Experiment
from bandit.models.item_sums import FIRST, ONE, REWARD, TINY
from bandit.models.linear import LinearModel
from bandit.records import Record
from bandit.rewards.totals import Totals


def upgrade(experiment: Experiment, model: LinearModel, old: Record) -> None:
    """Give a new linear model what the old format's model had learnt.

    The model is fitted at the next decision.
    """
    model.traffic = np.array(old.get("traffic", np.zeros(len(experiment.arms))))
    model.traffic_unit = old.get("traffic_unit", 1.0)
    if "sums" in old:
        _from_contexts(experiment, model, old)
        return
    if model.warm_up:
        model.warm_up.restore({"design": old["design"], "pulls": old["warm_up"]})
    # That model knew only each arm's own sums, and nothing of the visitors.
    tally, (counts, means) = experiment.evidence.tally, experiment.evidence.raw_means()
    setting = Setting(experiment.features_of(None, {}, ()))
    for arm in np.flatnonzero(counts).tolist():
        count, mean = counts.item(arm), means.item(arm)
        scatter = tally.scatter.item(arm) * count / max(tally.count.item(arm), 1)
        model.add_outside(arm, Totals(count, count * mean, scatter, 0, mean, mean), setting)


def _from_contexts(experiment: Experiment, model: LinearModel, old: Record) -> None:
    """Copy each arm's sums of products from the old model of contexts."""
    if old["origin"] is None or old["reward_origin"] is None:
        return
    sums, tally, held = model.sums, experiment.evidence.tally, old["recent"] or old["sums"]
    model.fit.insert_columns(sums.make_room(len(old["origin"]), 0))
    sums.origin[REWARD], sums.has_origin = old["reward_origin"], True
    sums.origin[FIRST : FIRST + len(old["origin"])] = old["origin"]
    columns = np.array([ONE, *range(FIRST, FIRST + len(old["origin"]))])
    for arm in np.flatnonzero(held["grams"][:, 0, 0] > TINY).tolist():
        gram, moment = held["grams"][arm], held["moments"][arm]
        products = np.zeros((sums.width, sums.width))
        products[np.ix_(columns, columns)] = gram
        products[REWARD, columns] = products[columns, REWARD] = moment
        # Σy² was kept only for all arms together, but each arm's variance is in the tally.
        variance = tally.scatter[arm] / max(tally.count[arm], 1)
        products[REWARD, REWARD] = moment[0] ** 2 / gram[0, 0] + gram[0, 0] * variance
        sums.add(sums.new_row(experiment.names[arm], np.zeros(0)), products)
    sums.fade(old.get("fade", 1.0) if old["recent"] else 1.0)
