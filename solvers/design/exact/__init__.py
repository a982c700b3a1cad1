"""Exact designs: whole runs."""
