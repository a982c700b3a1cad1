"""Every policy, by its `type`. Schemas, the command line and the shared tests read this."""

from bandit.policies.base import AnyPolicy
from bandit.policies.thompson import Thompson
from bandit.policies.uniform import Uniform

POLICIES: dict[str, type[AnyPolicy]] = {
    "thompson": Thompson,
    "uniform": Uniform,
}
