"""The route and the worker job that compare policies on simulated traffic."""
