"""Draws of a labelling at fixed parameters, and the agreement S of labellings."""
