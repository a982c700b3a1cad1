"""What `nextarm demo` shows: made-up tests and studies, run through the public API."""
