"""Bandit sessions and A/B tests: choosing arms, counting rewards, and judging the results."""
