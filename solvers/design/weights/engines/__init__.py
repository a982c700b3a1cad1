"""Engines, which find the best weights on a working set of arms."""
