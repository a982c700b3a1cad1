"""The table from each policy's `type` name to its class, read by schemas and the command line."""

from bandit.policies.base import AnyPolicy
from bandit.policies.elimination import Elimination, Rage
from bandit.policies.epsilon_greedy import EpsilonGreedy
from bandit.policies.etc import ExploreThenCommit
from bandit.policies.lints import LinearThompson
from bandit.policies.linucb import LinUcb
from bandit.policies.soft_ucb import SoftUcb
from bandit.policies.thompson import Thompson, TopTwo
from bandit.policies.ucb import KlUcb, Ucb
from bandit.policies.uniform import Uniform

POLICIES: dict[str, type[AnyPolicy]] = {
    "top_two": TopTwo,
    "thompson": Thompson,
    "uniform": Uniform,
    "ucb": Ucb,
    "klucb": KlUcb,
    "etc": ExploreThenCommit,
    "epsilon_greedy": EpsilonGreedy,
    "soft_ucb": SoftUcb,
    "lints": LinearThompson,
    "linucb": LinUcb,
    "elimination": Elimination,
    "rage": Rage,
}
