"""Exact search, the neighbour graph and the weight rules."""
