"""The HTTP machinery that all routes share: access, request bodies, errors and metrics."""
