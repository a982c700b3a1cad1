"""What a client needs to fill in a form: the choices that there are, and a file's columns."""
