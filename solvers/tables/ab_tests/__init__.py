"""Reads the table of a test that ran elsewhere, whose rows are units, or totals of many."""
