"""The default policies of older storage formats, for reading a repeated PUT of an old session."""

from typing import Any

from bandit.spec import SessionSpec


def policy_as_of(stored_format: int, body: dict[str, Any]) -> dict[str, Any]:
    """Return the policy that a session's request body meant under an older storage format.

    The defaults that have changed since that format are filled in with their old values.
    """
    given = body.get("policy", {})
    for_names = "thompson" if stored_format == 1 else "top_two"
    policy = SessionSpec.with_default_type(body, given, for_names, for_visitors="lints")
    return policy | {"challenge": 0.2} | given if policy["type"] == "top_two" else policy
