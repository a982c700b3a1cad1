"""What other policies would have earned on a log: off-policy evaluation."""
