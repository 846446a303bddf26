"""Judging draws and predictions: convergence, its diagnosis in words, and scores."""
