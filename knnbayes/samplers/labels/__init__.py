"""Draws of a labelling at fixed parameters."""
