"""Fits to results, behind one `Surface`; what is read from them; and where to run next."""
