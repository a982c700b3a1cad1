"""Fits models to results, tests their terms, and finds the best settings."""
