"""The `nextarm` command line."""
