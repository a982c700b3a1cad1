"""The statistics that compare arms: anytime-valid intervals, the winner, and checks on both.

Arms are compared in pairs, by inverse propensity weighting (`pair_sums`), against the boundary of a
confidence sequence (`boundaries`), with CUPED to reduce variance (`baseline`, `covariates`).
`Evidence` holds the running sums of a reward or metric, and a `Judge` finds the winner from them.
Nothing here chooses arms.
"""
