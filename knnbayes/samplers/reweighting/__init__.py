"""`--method reweighting`: the exact posterior of a large table, or of a model with intercepts."""
