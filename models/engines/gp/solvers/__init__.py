"""Three routes to the same algebra: dense, state-space and low-rank. `choice` picks one from the kernel and data."""
