"""Families: how y is distributed about the function η. Each is stated twice, in PyMC and in NumPy."""
