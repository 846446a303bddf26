"""What models are made of: bases, kernels, priors and families. Each is tested against outside answers."""
