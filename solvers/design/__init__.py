"""The steps of a solve on vectors, from checking the problem to its result."""
