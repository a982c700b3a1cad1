"""Kinds of reward: how users describe them, which values they allow, and their running sums."""
