"""The search for the best settings in few runs, which is known as Bayesian optimisation."""
