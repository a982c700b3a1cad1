"""Trying policies on made-up traffic, through the very classes that serve real traffic."""
