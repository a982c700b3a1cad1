"""The route and the worker job that estimate what other policies would have earned on a log."""
