"""A session's arms, the arms and visitor data of each request, and the choices that are made."""
