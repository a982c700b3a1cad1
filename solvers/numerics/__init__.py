"""Linear algebra for designs and fits: spans, factorisations and information matrices."""
