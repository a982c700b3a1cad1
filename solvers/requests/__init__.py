"""The fields of a request, and the code that reads them into a pool, runs and a design problem."""
