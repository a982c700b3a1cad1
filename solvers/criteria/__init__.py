"""Optimality criteria: one class each, listed in `registry`."""
