"""From a grid's columns to their roles, and to numbers, dates and categories."""
