"""Faster ways to each method's posterior. Importing an engine registers it for its methods."""

from . import gp, linear, net, smoother

__all__ = ["gp", "linear", "net", "smoother"]
