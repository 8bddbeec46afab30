"""Intervals, conformal thresholds, novelty, tests of dataset shift, pooling, class shares and costs."""
