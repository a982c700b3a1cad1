"""Upgrades of stored data: `versions/` changes the tables, and `format_*.py` the sessions."""
