"""The statistics that compare arms: anytime-valid intervals, the winner, and checks on both.

Arms are compared in pairs, by inverse propensity weighting (`pair_sums`), against the boundary of a
confidence sequence (`boundaries`), with CUPED to reduce variance (`baseline`, `covariates`). An
outcome's sums are its `Evidence`, and a `Judge` reads them. Nothing here chooses arms.
"""
