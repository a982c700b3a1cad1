"""A session's report: its fields, its numbers, and its verdict in words."""
