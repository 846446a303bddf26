"""What the Gaussian process and kernel ridge are made of, apart from their kernels and solvers."""
