"""Approximate designs: the optimal weights on the arms, with a proof of their efficiency.

`solvers.criteria.base` defines the terms *score*, *root*, *dual*, *price* and *gap*.
"""
