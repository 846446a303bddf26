"""Faster ways to each method's posterior. Importing an engine registers it for its methods."""

from . import glm, gp, linear, net, smoother

__all__ = ["glm", "gp", "linear", "net", "smoother"]
