"""A session of each policy in a world where the arm "best" really is."""

from bandit.policies.registry import POLICIES

VECTORS = {"poor": [1, 0], "fair": [0.6, 0.6], "best": [0, 1]}
MEANS = {"poor": 0.0, "fair": 0.6, "best": 1.0, "added": 0.0}
_OPTIONS = {"etc": {"m": 300}, "ucb": {"horizon": 10_000}, "soft_ucb": {"floor": 0.1}}
_LINEAR = {"lints", "linucb", "elimination", "rage"}


def body_for(policy):
    body = {"policy": {"type": policy, **_OPTIONS.get(policy, {})}, "seed": 1}
    if policy in _LINEAR:
        return {"arms": VECTORS, "reward": {"type": "real", "sigma": 0.5}, **body}
    return {"arms": list(VECTORS), **body}


def rewarder(policy, rng):
    if policy in _LINEAR:
        return lambda arm: rng.normal(MEANS[arm], 0.5)
    return lambda arm: int(rng.random() < 0.1 + 0.7 * MEANS.get(arm, 0.0))


BODIES = {policy: body_for(policy) for policy in POLICIES}
