"""From results to findings: the fit that suits them, its figures, the best settings, and notes."""
