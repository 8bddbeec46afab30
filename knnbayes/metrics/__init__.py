"""Distances that are learned from the labels."""
