"""Optimal experimental design, and the analysis of its results, with no HTTP, storage or clock."""
