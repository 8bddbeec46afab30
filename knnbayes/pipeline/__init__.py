"""The work of `fit`, `predict` and `summary`, each from top to bottom."""
