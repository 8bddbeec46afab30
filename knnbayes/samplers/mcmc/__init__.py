"""Markov chains over the parameters: the exchange algorithm, Møller's method, and every model with intercepts."""
