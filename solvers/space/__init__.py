"""The design space: factors, their allowed settings, and models that turn settings into vectors."""
