"""The routes and services for sessions, which are live A/B tests and bandits."""
