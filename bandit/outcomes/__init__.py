"""The outcomes that a session measures for each decision: its reward, metrics and guardrails."""
