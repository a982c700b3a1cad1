"""A session's arms, what a request offers and says of its visitor, and the choices made."""
