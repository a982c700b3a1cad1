"""What a session's first body meant under the defaults of the format that it was made in."""

from typing import Any

from bandit.spec import SessionSpec


def policy_as_of(stored_format: int, body: dict[str, Any]) -> dict[str, Any]:
    """Return the body's policy, with those defaults filled in that have changed since."""
    given = body.get("policy", {})
    for_names = "thompson" if stored_format == 1 else "top_two"
    policy = SessionSpec.with_default_type(body, given, for_names, for_visitors="lints")
    return policy | {"challenge": 0.2} | given if policy["type"] == "top_two" else policy
