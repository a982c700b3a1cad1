"""Simulates policies on made-up traffic, through the same classes that serve real traffic."""
