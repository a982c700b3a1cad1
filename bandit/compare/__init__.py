"""Analyses an A/B test that ran elsewhere, by the same statistics as a live session."""
