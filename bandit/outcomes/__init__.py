"""What is measured of each decision: the reward and each metric alike."""
