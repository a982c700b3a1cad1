"""From a design request to its plan: the choice of method, the methods, and the answer."""
