"""Off-policy evaluation: estimates what other policies would have earned on a log."""
