"""The HTTP service and the command line, built on `bandit` and `solvers`."""
