"""The route and the worker job that analyse an A/B test that ran elsewhere."""
