"""Reads the table of an A/B test that ran elsewhere. A row is one unit, or the totals of many."""
