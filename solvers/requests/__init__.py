"""From a request to the pool, the runs and the problem that it states."""
