"""Routes that help a client to build its forms: the valid options, and a file's columns."""
