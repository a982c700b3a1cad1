"""Solves a design request: chooses a method, runs it, and describes the design that it finds."""
