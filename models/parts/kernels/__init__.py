"""Kernels: the library, their sums and products, and the priors for what is left out."""
