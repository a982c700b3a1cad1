"""What can be run, in the user's terms, and its rows of numbers."""
