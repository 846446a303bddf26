"""Matplotlib figures, each with the caption that reads it."""
