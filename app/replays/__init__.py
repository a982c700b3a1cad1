"""Replays of a log: from a body to `bandit.replays`, and back."""
