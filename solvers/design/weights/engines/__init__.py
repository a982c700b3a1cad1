"""Numerical optimisers (engines) that find a design's best weights on a small set of arms."""
